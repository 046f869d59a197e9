// The API's refusals, in words about the controls that led to them.

import { OPERATORS } from "../common/conditions.js";
import { reworded } from "../common/wording.js";

/** @type {import("../common/wording.js").Rewording[]} */
const REWORDINGS = [
  [
    /names the attribute "(.*?)", which no item has had/,
    (name) => `No item has an attribute named “${name}”. Remove that condition from the filter.`,
  ],
  [/(\$[lg]te?) takes a number/, (operator) => boundNeedsNumber(operator)],
  [/^filters may have (\d+)/, (most) => `The filter is too long. It may have ${most} conditions.`],
  [/^filter\S*:? (.*)/, (fault) => `The filter's JSON has a mistake: ${fault}.`],
  [
    /^no generation has the id or label "(.*)"; those kept are \[(.*)\]/,
    (name, kept) => `There is no generation “${name}”. The kept ones are numbered ${kept}.`,
  ],
  [
    /^text needs a text encoder|takes no text/,
    () => "This generation's model reads no description. Empty “Describe what you want”.",
  ],
  [/^text:? (.*)/, (fault) => `The description cannot be used: ${fault}.`],
  [
    /^(?:user: )?(?:an id|a name|user|id) (must .*|is .*|has .*)/,
    (fault) => `The user's id ${fault}.`,
  ],
  [
    /^the strategy visual needs/,
    () => "Lookalikes need pictures, and this generation has none. Re-index with `--image-field`.",
  ],
  [
    /^the strategy sequence needs/,
    () =>
      "Predicted next needs a trained model, and this generation has none. Train one under Operations.",
  ],
  [/^q may have (\d+) words/, (most) => `The search is too long. Use up to ${most} short words.`],
];

/** @param {string} operator */
export function boundNeedsNumber(operator) {
  return `“${OPERATORS.get(operator)}” needs a number, a date such as 2026-01-31, or a time such as now-3d.`;
}

/** @param {Error} problem */
export const inPlaygroundWords = (problem) => reworded(problem.message, REWORDINGS);
