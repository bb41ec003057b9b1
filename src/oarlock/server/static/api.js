export const enc = encodeURIComponent;

export function url(path, query = {}) {
  const pairs = Object.entries(query).flatMap(([key, value]) => [value].flat().map((each) => [key, each]));
  const given = String(new URLSearchParams(pairs.filter(([, value]) => value)));
  return given ? `${path}?${given}` : path;
}

// Throws an Error that has the server's reason, and its `status` and `line`.
export async function call(method, path, body) {
  let response;
  try {
    response = await fetch(`v1/${path}`, { method, body: body && JSON.stringify(body) });
  } catch {
    throw new Error("The server does not answer. Is 'oarlock server' still running?");
  }
  const data = await response.json().catch(() => ({ error: `The server failed with status ${response.status}.` }));
  if (!response.ok) throw Object.assign(new Error(data.error), { status: response.status, line: data.line });
  return data;
}
