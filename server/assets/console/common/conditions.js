// A filter seen as a list of conditions, which all must hold.

export const OPERATORS = new Map([
  ["$eq", "is"],
  ["$ne", "is not"],
  ["$gte", "at least"],
  ["$lte", "at most"],
  ["$gt", "over"],
  ["$lt", "under"],
]);
const LISTS = new Map([
  ["$eq", "$in"],
  ["$ne", "$nin"],
]);
const WORDS = new Map([...OPERATORS, ["$in", "is"], ["$nin", "is not"], ["$exists", "exists:"]]);

export const isObject = (value) =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** @param {string} operator */
export const isBound = (operator) => /^\$[lg]te?$/.test(operator);

/** Whether it looks like what a bound takes. The server has the last word on a date. */
export const isComparable = (operand) =>
  typeof operand === "number" || /^(\d{4}-\d\d-\d\d|now)/.test(operand);

/** `$and`, `$or` and `$not` stay whole, as does whatever else has no operator. */
export function conditionsOf(filter) {
  return Object.entries(filter).flatMap(([name, value]) => {
    if (name.startsWith("$") || !isObject(value) || "$item" in value)
      return [{ name, operator: "$eq", operand: value }];
    return Object.entries(value).map(([operator, operand]) => ({ name, operator, operand }));
  });
}

export function filterOf(conditions) {
  const entry = (name) => {
    const own = conditions.filter((condition) => condition.name === name);
    if (own.length === 1 && own[0].operator === "$eq") return [name, own[0].operand];
    return [name, Object.fromEntries(own.map(({ operator, operand }) => [operator, operand]))];
  };
  return Object.fromEntries(conditions.map(({ name }) => entry(name)));
}

/** A second "is" on an attribute widens the first, as does "is not". A second bound replaces it. */
export function withCondition(conditions, added) {
  const list = LISTS.get(added.operator);
  const isAlike = ({ name, operator }) =>
    name === added.name && [added.operator, list].includes(operator);
  const operands = [
    ...new Set([...conditions.filter(isAlike), added].flatMap(({ operand }) => operand)),
  ];
  const merged =
    list && operands.length > 1 ? { ...added, operator: list, operand: operands } : added;
  return [...conditions.filter((condition) => !isAlike(condition)), merged];
}

export function inWords({ name, operator, operand }) {
  if (name.startsWith("$")) return `${name} ${JSON.stringify(operand)}`;
  const values = [operand].flat().map(operandInWords);
  return `${name} ${WORDS.get(operator) ?? operator} ${values.join(" or ")}`;
}

function operandInWords(value) {
  if (!isObject(value)) return String(value);
  if (!("$item" in value)) return JSON.stringify(value);
  return `${value.times ? `${value.times} × ` : ""}the viewed item's ${value.$item}`;
}

/** To a filter "1" is not 1, so what was typed takes the type of the attribute's `known` values. */
export function operandFrom(text, operator, known) {
  const isNumber = /^-?(\d+\.?\d*|\.\d+)$/.test(text);
  if (!LISTS.has(operator)) return isNumber ? Number(text) : text;
  const has = (type) => known.some((value) => typeof value === type);
  if (known.includes(text)) return text;
  if (has("number") && isNumber) return Number(text);
  return has("boolean") && /^(true|false)$/.test(text) ? text === "true" : text;
}

/** Of the `known` values, the one that a typing mistake is likeliest to have made this of, if any. */
export function likest(typed, known) {
  const pairs = (value) => {
    const text = ` ${String(value).toLowerCase()} `;
    return new Set(Array.from({ length: text.length - 1 }, (_, at) => text.slice(at, at + 2)));
  };
  const own = pairs(typed);
  const likeness = (value) => {
    const others = pairs(value);
    return (2 * [...own].filter((pair) => others.has(pair)).length) / (own.size + others.size);
  };
  const scored = known.map((value) => ({ value, score: likeness(value) }));
  // A number that is spelt much like another is no likelier to be meant.
  const least = typeof typed === "string" ? 0.5 : 1;
  return scored.filter(({ score }) => score >= least).sort((a, b) => b.score - a.score)[0]?.value;
}
