// Numbers and times as people read them.

const UNITS = ["B", "KiB", "MiB", "GiB", "TiB"];

export const count = (number) => number.toLocaleString("en");

export const counted = (number, noun, plural = `${noun}s`) =>
  `${count(number)} ${number === 1 ? noun : plural}`;

export const percent = (share, digits = 0) => `${(share * 100).toFixed(digits)}%`;

/**
 * A percentage with two digits that count, so that a small one is not 0.0%, nor a large one 100.0%.
 * @param {number} part
 */
export function share(part) {
  if (part <= 0) return "0%";
  const margin = part < 1 && part > 0.999 ? (1 - part) * 10 : part;
  return percent(part, Math.min(Math.max(-1 - Math.floor(Math.log10(margin)), 1), 6));
}

/** @param {number} number */
export const compact = (number) =>
  number.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number | string} time */
export const clock = (time) => new Date(time).toLocaleTimeString([], { hourCycle: "h23" });

export const money = (amount) =>
  amount.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 });

export const capitalized = (word) => word.charAt(0).toUpperCase() + word.slice(1);

export function bytes(size) {
  const power = Math.min(Math.floor(Math.log2(Math.max(size, 1)) / 10), UNITS.length - 1);
  const scaled = size / 1024 ** power;
  return `${Number(scaled.toFixed(scaled < 100 ? 1 : 0))} ${UNITS[power]}`;
}

export function duration(seconds) {
  if (seconds < 0.1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 10) return `${Number(seconds.toFixed(1))} s`;
  if (seconds < 100) return `${Math.round(seconds)} s`;
  if (seconds < 6000) return `${Math.round(seconds / 60)} min`;
  return `${Number((seconds / 3600).toFixed(1))} h`;
}

export function ago(time) {
  const minutes = Math.floor((Date.now() - Date.parse(time)) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  if (minutes < 48 * 60) return `${Math.floor(minutes / 60)} h ago`;
  return `${Math.floor(minutes / (24 * 60))} days ago`;
}

/** A model's name without its owner, revision or parent folders. */
export function modelName(source) {
  const path = source.startsWith("hf:") ? source.split("@")[0] : source;
  return path.split("/").findLast(Boolean) ?? source;
}
