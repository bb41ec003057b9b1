export const capital = (word) => word[0].toUpperCase() + word.slice(1).toLowerCase();
export const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
export const isFinished = (job) => ["SUCCEEDED", "FAILED", "STOPPED"].includes(job.state);
const now = () => Date.now() / 1000;

// Text stands for NaN and infinity, and null for what is missing.
export function number(value, digits = 5) {
  if (typeof value !== "number") return value ?? "–";
  const rounded = Number.isInteger(value) && Math.abs(value) < 1e9 ? value : Number(value.toPrecision(digits));
  return rounded && (Math.abs(rounded) < 1e-4 || Math.abs(rounded) >= 1e9) ? rounded.toExponential() : String(rounded);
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
