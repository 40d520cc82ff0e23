// Numbers, durations and names as they are shown.

export const number = (count) => count.toLocaleString("en");

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export function duration(seconds) {
  if (seconds < 1e-3) return `${Math.round(seconds * 1e6)} µs`;
  if (seconds < 1) return `${(seconds * 1e3).toFixed(1)} ms`;
  return seconds < 60 ? `${seconds.toFixed(2)} s` : roughly(seconds);
}

export function roughly(seconds) {
  for (const [unit, size] of [["d", 86400], ["h", 3600], ["min", 60]]) {
    if (seconds >= 2 * size) return `${Math.round(seconds / size)} ${unit}`;
  }
  return `${Math.max(0, Math.round(seconds))} s`;
}

export function shorten(text, length) {
  const letters = [...text];
  if (letters.length <= length) return text;
  return `${letters.slice(0, length - 10).join("")}…${letters.slice(-9).join("")}`;
}
