// All that the user has chosen in the playground, as an address and as a request.

import { isObject } from "../common/conditions.js";
import { strategyOf } from "../common/strategies.js";

export const LIMIT = 12;

/**
 * @typedef {object} Choices
 * @property {{ id: string, isDisliked: boolean }[]} history Oldest first.
 * @property {string} user
 * @property {string} type Of the user's events that count, or "" for all.
 * @property {string} text
 * @property {string} strategy
 * @property {object} filter
 * @property {number} diversity
 * @property {[string, string] | null} compared Two generations. "" is the active one, or none.
 */

/**
 * @callback Change
 * @param {Partial<Choices>} changed
 * @param {number} [pause] Before the request, for a control that changes in many small steps.
 * @returns {void}
 */

/**
 * @param {URLSearchParams} params
 * @returns {Choices}
 */
export function choicesIn(params) {
  const text = (name) => params.get(name) ?? "";
  const opinions = [...params].filter(([name, id]) => ["like", "dislike"].includes(name) && id);
  const entry = ([name, id]) => ({ id, isDisliked: name === "dislike" });
  return {
    history: opinions.map(entry).reduce(withEntry, []),
    user: text("user"),
    type: text("type"),
    text: text("text"),
    strategy: strategyOf(text("strategy")).value,
    filter: filterIn(text("filter") || "{}") ?? {},
    diversity: Math.min(Math.max(Number(text("diversity")) || 0, 0), 1),
    compared: params.has("right") ? [text("left"), text("right")] : null,
  };
}

/**
 * `null` unless the text is an object in JSON.
 * @param {string} text
 */
export function filterIn(text) {
  try {
    const filter = JSON.parse(text);
    return isObject(filter) ? filter : null;
  } catch {
    return null;
  }
}

/**
 * What is at its default is left out.
 * @param {Choices} choices
 */
export function paramsOf({ history, user, type, text, strategy, filter, diversity, compared }) {
  const pairs = [
    ["strategy", strategy !== "auto" && strategy],
    ["user", user],
    ["type", user && type],
    ...history.map(({ id, isDisliked }) => [isDisliked ? "dislike" : "like", id]),
    ["text", text],
    ["filter", Object.keys(filter).length > 0 && JSON.stringify(filter)],
    ["diversity", diversity > 0 && String(diversity)],
    ["left", compared?.[0]],
  ].filter(([, value]) => value);
  return new URLSearchParams(compared ? [...pairs, ["right", compared[1]]] : pairs);
}

/**
 * What is at its default is left out, so that the curl line stays short.
 * @param {Choices} choices
 * @param {string[]} fields
 */
export function requestOf({ history, user, type, text, strategy, filter, diversity }, fields) {
  const { request, takesText } = strategyOf(strategy);
  const events = history.map(({ id, isDisliked }) => (isDisliked ? { id, weight: -1 } : id));
  return {
    ...(user && { user }),
    ...(user && type && { event_types: [type] }),
    ...(events.length > 0 && { history: events }),
    ...(takesText && text.trim() && { text: text.trim() }),
    ...request,
    ...(Object.keys(filter).length > 0 && { filter }),
    ...(diversity > 0 && { diversity }),
    limit: LIMIT,
    fields,
    explain: true,
    placement: "console",
  };
}

/**
 * An item that is there already becomes the latest.
 * @param {Choices["history"]} history
 * @param {Choices["history"][0]} entry
 */
export const withEntry = (history, entry) => [
  ...history.filter(({ id }) => id !== entry.id),
  entry,
];
