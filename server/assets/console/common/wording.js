// The API names the fields of a request. A page puts its refusals in terms of its own controls.

/** @typedef {[RegExp, (...groups: string[]) => string]} Rewording */

/**
 * By the first that matches. Any other message only becomes a sentence.
 * @param {string} message
 * @param {Rewording[]} rewordings
 */
export function reworded(message, rewordings = []) {
  // That is a place in the request's JSON, which the user has not seen.
  const fault = message.replace(/ at line 1 column \d+$/, "");
  for (const [pattern, reword] of rewordings) {
    const [match, ...groups] = fault.match(pattern) ?? [];
    if (match) return reword(...groups);
  }
  return fault
    .replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase())
    .replace(/(?<![.?])$/, ".");
}
