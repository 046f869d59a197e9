// Finds stored users by the start of their ids, and reads their events. Both take the admin key.

import { Problem, callWithAdminKey } from "./api.js";
import { Cache } from "./cache.js";
import { adminKey } from "./keys.js";

const SUGGESTIONS = "8";

/** @type {Cache<string[]>} */
export const users = new Cache(async (prefix) => {
  const query = new URLSearchParams({ prefix, limit: SUGGESTIONS });
  return (await callWithAdminKey(`v1/users?${query}`)).users;
}, 10_000);

/** @param {string} prefix */
export const usersStartingWith = (prefix) => (adminKey.value && users.get(prefix)) || [];

/** @param {string} user */
export const pathOfUser = (user) => `v1/users/${encodeURIComponent(user)}`;

/**
 * Newest first.
 * @param {string} user
 * @param {{ limit: number, cursor?: string, signal: AbortSignal }} options
 */
export function eventsOf(user, { limit, cursor, signal }) {
  if (user === "." || user === "..") {
    const detail = `A browser takes “${user}” for a folder, and cannot ask for this user's events. Use \`curl --path-as-is\`.`;
    throw new Problem(400, { detail });
  }
  const query = new URLSearchParams({ newest_first: "true", limit: String(limit) });
  if (cursor) query.set("cursor", cursor);
  return callWithAdminKey(`${pathOfUser(user)}?${query}`, { signal });
}
