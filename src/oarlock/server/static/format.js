export const capital = (word) => word[0].toUpperCase() + word.slice(1).toLowerCase();
export const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
export const isFinished = (job) => ["SUCCEEDED", "FAILED", "STOPPED"].includes(job.state);
const now = () => Date.now() / 1000;

// A point of a curve, with the command line's digits. Results come from the server as text already.
// Text stands for NaN and infinity, and null for what is missing.
export function number(value) {
  if (typeof value !== "number") return value ?? "–";
  return Number.isInteger(value) && Math.abs(value) < 1e15 ? String(value) : rounded(value, 6);
}

export function rounded(value, digits) {
  const near = Number(value.toPrecision(digits));
  return near && (Math.abs(near) < 1e-4 || Math.abs(near) >= 1e9) ? near.toExponential() : String(near);
}

export function bytes(size) {
  const power = Math.min(Math.floor(Math.log2(size || 1) / 10), 4);
  return `${Number((size / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function span(seconds) {
  const whole = Math.max(Math.floor(seconds), 0);
  for (const [size, unit, small, smallUnit] of [
    [86400, "d", 3600, "h"],
    [3600, "h", 60, "m"],
    [60, "m", 1, "s"],
  ]) {
    const rest = Math.floor((whole % size) / small);
    if (whole >= size) return `${Math.floor(whole / size)}${unit}${rest ? ` ${rest}${smallUnit}` : ""}`;
  }
  return `${whole}s`;
}

export const duration = (run) => (run.started_at ? span((run.ended_at ?? now()) - run.started_at) : "–");
export const relative = (moment) =>
  moment > now() + 1 ? `in ${span(moment - now())}` : `${span(now() - moment).split(" ")[0]} ago`;

export function clock(moment, timeZone) {
  const parts = {
    weekday: "short",
    day: "numeric",
    month: "short",
    year: "numeric",
    hour: "2-digit",
    minute: "2-digit",
    second: "2-digit",
  };
  return new Date(moment * 1000).toLocaleString("en-GB", { ...parts, timeZone, timeZoneName: "short" });
}
