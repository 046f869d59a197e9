// Calls to the server. Paths are relative, so that the console works under a proxy's prefix.

import { adminKey, apiKey } from "./keys.js";

const PATIENCE_MILLISECONDS = 130_000;

/** An RFC 9457 problem, whose message is its `detail`. With no answer at all, `status` is 0. */
export class Problem extends Error {
  constructor(status, members) {
    super(members.detail);
    this.status = status;
    this.members = members;
  }
}

/** Whether the API has refused a request for want of a key. Until then it is sent none. */
export let apiNeedsKey = false;

export const lacksApiKey = () => apiNeedsKey && !apiKey.value && !adminKey.value;

/**
 * @typedef {object} Options
 * @property {object} [body]
 * @property {string} [method]
 * @property {number} [version] The call is refused unless the thing still has it.
 * @property {string} [key]
 * @property {AbortSignal} [signal]
 * @property {number} [patience] In milliseconds.
 */

/**
 * @param {string} path
 * @param {Options} [options]
 */
export async function call(path, options = {}) {
  const { body, method, version, key, signal, patience = PATIENCE_MILLISECONDS } = options;
  /** @type {RequestInit & { headers: Record<string, string> }} */
  const request = { method: method ?? (body ? "POST" : "GET"), headers: {}, cache: "no-store" };
  request.signal = AbortSignal.any([signal ?? [], AbortSignal.timeout(patience)].flat());
  // A header's value is bytes, one to a character.
  if (key)
    request.headers.authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}`;
  if (body) {
    request.body = JSON.stringify(body);
    request.headers["content-type"] = "application/json";
  }
  if (version !== undefined) request.headers["if-match"] = `"${version}"`;
  const response = await fetch(path, request).catch(() => null);
  const answer = await response?.json().catch(() => null);
  signal?.throwIfAborted();
  if (!response) throw new Problem(0, { detail: "the server does not answer" });
  if (response.ok && answer) return answer;
  throw new Problem(response.status, {
    detail: `unexpected answer with status ${response.status}`,
    ...answer,
  });
}

export async function callApi(path, options) {
  const holder = apiNeedsKey ? [apiKey, adminKey].find((key) => key.value) : undefined;
  const key = holder?.value;
  try {
    return await call(path, { ...options, key });
  } catch (problem) {
    if (problem.status !== 401) throw problem;
    apiNeedsKey = true;
    if (key && holder.value === key) holder.forget(problem);
    if (apiKey.value || adminKey.value) return callApi(path, options);
    // Has the playground ask for one.
    apiKey.forget(apiKey.error);
    throw problem;
  }
}

export const callAdmin = (path, options) => callWithAdminKey(`v1/admin/${path}`, options);

export async function callWithAdminKey(path, options) {
  const key = adminKey.value;
  try {
    return await call(path, { ...options, key });
  } catch (problem) {
    if ([401, 403].includes(problem.status) && adminKey.value === key) adminKey.forget(problem);
    throw problem;
  }
}
