/** Reads a response: its value, or the error that it stands for. */

import { type Code, NextupError } from "./errors.js";
import type { Problem } from "./schema.js";

/** For a proxy's answers. Its 404 must not pass for "no such item". */
const CODES: Record<number, Code> = {
  401: "unauthorized",
  403: "forbidden",
  408: "timeout",
  413: "too_large",
  429: "overloaded",
  502: "unavailable",
  503: "unavailable",
  504: "timeout",
};

export function valueOf(response: Response, text: string, asText: boolean): unknown {
  if (response.ok && asText) return text;
  const value = objectOf(text);
  if (response.ok && value) return value;

  const { status, headers } = response;
  let error;
  if (typeof value?.code === "string" && typeof value.detail === "string") {
    const problem = value as Problem;
    error = new NextupError(problem.code, problem.detail);
    error.problem = problem;
  } else {
    const location = headers.get("location");
    const start = text.slice(0, 200).replace(/\s+/g, " ").trim();
    const said = location ? `redirects to ${location}` : `is not Nextup's: "${start}"`;
    const code = CODES[status] ?? "bad_response";
    error = new NextupError(code, `the answer, with status ${status}, ${said}`);
  }
  error.status = status;
  error.requestId = headers.get("x-request-id") ?? undefined;
  error.retryAfterMs = milliseconds(headers.get("retry-after") ?? "");
  throw error;
}

function objectOf(text: string): Record<string, unknown> | undefined {
  try {
    const value: unknown = JSON.parse(text);
    const isObject = typeof value === "object" && value !== null && !Array.isArray(value);
    return isObject ? (value as Record<string, unknown>) : undefined;
  } catch {
    return undefined;
  }
}

function milliseconds(retryAfter: string): number | undefined {
  const wait = /^[\d.]+$/.test(retryAfter)
    ? Number(retryAfter) * 1000
    : Date.parse(retryAfter) - Date.now();
  return Number.isNaN(wait) ? undefined : Math.max(0, wait);
}
