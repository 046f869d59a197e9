// How to show the items that an address, an event or a rule names by their ids alone.

import { callApi } from "./api.js";
import { describe } from "./attributes.js";
import { Cache } from "./cache.js";

/** @typedef {ReturnType<typeof describe> & { isMissing?: boolean }} ShownItem */

/** @type {Cache<ShownItem>} */
export const items = new Cache(async (id) => {
  try {
    return { ...describe(await callApi(`v1/items/${encodeURIComponent(id)}`)), id };
  } catch (problem) {
    if (problem.status !== 404) throw problem;
    return { ...describe({ id }), isMissing: true };
  }
}, 300_000);

/**
 * The id stands in for the title until the item has come.
 * @param {string} id
 * @returns {ShownItem}
 */
export const itemOf = (id) => items.get(id) ?? describe({ id });

/** @param {ShownItem} item */
export const remember = (item) => items.set(item.id, item);
