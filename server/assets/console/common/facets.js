// The values that the catalogue's attributes have, and the conditions that match none of them.

import { callApi } from "./api.js";
import { Cache } from "./cache.js";
import { conditionsOf, inWords, isBound, isObject, likest } from "./conditions.js";
import { notice } from "./parts.js";

const MOST_VALUES = "1000";
/** Each takes a request. */
const MOST_CHECKED = 20;

/**
 * @typedef {object} Facets
 * @property {number} items
 * @property {{ value: string | number | boolean, items: number }[]} values
 * @property {boolean} complete
 */

/** @type {Cache<Facets>} */
export const facets = new Cache((query) => callApi(`v1/facets?${query}`), 15_000);

/** @param {string} attribute */
export const facetsOf = (attribute) =>
  facets.get(String(new URLSearchParams({ attribute, limit: MOST_VALUES })));

/** @param {object} filter */
export const filterQuery = (filter) =>
  String(new URLSearchParams({ filter: JSON.stringify(filter) }));

/**
 * A notice for each value and each bound that no item meets.
 * @param {object} filter
 */
export function unmatchedNotices(filter) {
  const parts = conditionsOf(filter).flatMap((condition) =>
    [condition.operand].flat().map((operand) => ({ ...condition, operand })),
  );
  const plain = parts.filter(({ name, operand }) => !name.startsWith("$") && !isObject(operand));
  const notes = plain.slice(0, MOST_CHECKED).map(noteOn).filter(Boolean);
  return notes.map((note) => notice(note, "warning"));
}

function noteOn({ name, operator, operand }) {
  const isUnmet = (test) => facets.get(filterQuery({ [name]: test }))?.items === 0;
  if (isBound(operator))
    return (
      isUnmet({ [operator]: operand }) && `No item has ${inWords({ name, operator, operand })}.`
    );
  if (!["$eq", "$in", "$ne", "$nin"].includes(operator) || !isUnmet(operand)) return null;
  const effect = operator.startsWith("$n") ? ", so “is not” leaves nothing out" : "";
  const meant = likest(operand, facetsOf(name)?.values.map(({ value }) => value) ?? []);
  const hint = meant === undefined ? "" : ` Did you mean ${JSON.stringify(meant)}?`;
  return `No item has the value ${JSON.stringify(operand)} for ${name}${effect}.${hint}`;
}
