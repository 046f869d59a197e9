/** Writes values as JSON, into a path and into a query. */

import { NextupError } from "./errors.js";
import type { Name } from "./schema.js";

export function encode(value: unknown): string {
  return JSON.stringify(value, plain);
}

/** Left to itself, JSON.stringify would lose these without a word, or throw. */
function plain(this: Record<string, unknown>, field: string, value: unknown): unknown {
  const given = this[field];
  if (value === Infinity || value === -Infinity || (given instanceof Date && value === null)) {
    throw new NextupError("invalid_request", `${field}: JSON cannot hold ${String(given)}`);
  }
  if (typeof value === "bigint") {
    return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
  }
  if (value instanceof Map) return Object.fromEntries(value);
  if (value instanceof Set || ArrayBuffer.isView(value)) return [...(value as Iterable<unknown>)];
  return value;
}

/** An id as one part of a path. */
export function segment(name: Name): string {
  const text = String(name);
  const isName = typeof name === "string" || typeof name === "bigint" || Number.isSafeInteger(name);
  if (!isName || text === "" || /\p{Surrogate}/u.test(text)) {
    throw new NextupError("invalid_request", `an id must be a text or an integer, not "${text}"`);
  }
  // fetch takes these for steps in the path even when encoded, and would call another route.
  if (text === "." || text === "..") {
    throw new NextupError("invalid_request", `fetch cannot put the id "${text}" in a path`);
  }
  return encodeURIComponent(text);
}

/** Lists go as JSON, since an entry may have a comma. */
export function queryString(fields: object): string {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(JSON.parse(encode(fields)) as object)) {
    if (value !== null) query.set(name, typeof value === "string" ? value : encode(value));
  }
  return String(query) && `?${String(query)}`;
}
