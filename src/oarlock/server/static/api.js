export const enc = encodeURIComponent;

export function url(path, query = {}) {
  const pairs = Object.entries(query).flatMap(([key, value]) => [value].flat().map((each) => [key, each]));
  const given = String(new URLSearchParams(pairs.filter(([, value]) => value)));
  return given ? `${path}?${given}` : path;
}

const failure = (message, fields) => Object.assign(new Error(message), fields);

// Throws an Error that has the server's reason, and its `status`, `line` and `notices`. If it `isLost`, no whole answer
// came, so the server may or may not have done what was asked.
export async function call(method, path, body) {
  let response;
  try {
    response = await fetch(`v1/${path}`, { method, body: body && JSON.stringify(body) });
  } catch {
    throw failure("The server does not answer. Is 'oarlock server' still running?", { isLost: true });
  }
  const data = await response.json().catch(() => {
    const what = response.ok ? "The server's answer was cut off." : `The server failed with status ${response.status}.`;
    throw failure(what, { isLost: true });
  });
  if (!response.ok) throw failure(data.error, { status: response.status, line: data.line, notices: data.notices });
  return data;
}

// An intent is one wish to start something, and its `key` makes it safe to send again. This gives a new one, or an
// `earlier` one whose answer was lost. That `isForgotten` if the server has restarted, and must not be sent again.
export async function intend(earlier) {
  const { instance } = await call("GET", "about");
  if (earlier && earlier.instance !== instance) {
    const message =
      "The server has restarted since, and cannot tell. Look at the jobs, since trying again starts anew.";
    throw failure(message, { isForgotten: true });
  }
  return earlier ?? { key: crypto.randomUUID(), instance };
}
