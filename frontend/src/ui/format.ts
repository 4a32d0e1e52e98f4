// Numbers, times and names as the page writes them.

export const number = (value: number) => value.toLocaleString("en");

export const count = (value: number, one: string, many = `${one}s`) => `${number(value)} ${value === 1 ? one : many}`;

export const size = (bytes: number) =>
  bytes < 1e9 ? `${number(Math.round(bytes / 1e6))} MB` : `${(bytes / 1e9).toFixed(1)} GB`;

export const outcomes = ({ passed, failed, skipped }: { passed: number; failed: number; skipped: number }) =>
  `${number(passed)} passed, ${number(failed)} failed${skipped ? `, ${number(skipped)} skipped` : ""}`;

export const capital = (text: string) => text.charAt(0).toUpperCase() + text.slice(1);

export function duration(seconds: number) {
  if (seconds < 10 && !Number.isInteger(seconds)) return `${Math.max(0.1, seconds).toFixed(1)} s`;
  const whole = Math.round(seconds);
  if (whole < 60) return `${whole} s`;
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  return `${Math.floor(whole / 3600)} h ${Math.floor((whole % 3600) / 60)} min`;
}

export function ago(seconds: number) {
  if (seconds < 60) return "just now";
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ago`;
  if (seconds < 86400) return `${count(Math.floor(seconds / 3600), "hour")} ago`;
  return `${count(Math.floor(seconds / 86400), "day")} ago`;
}

export function place({ path, start_line, end_line }: { path: string; start_line: number; end_line: number }) {
  return `${path}:${start_line}${end_line > start_line ? `–${end_line}` : ""}`;
}
