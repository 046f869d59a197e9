// Why a list is empty, or is not quite what its name promises.

import { counted } from "../common/format.js";

/**
 * @typedef {object} Findings
 * @property {Record<string, any>} body The request.
 * @property {{ source: string, explain: { likes: number } }[]} items
 * @property {string[]} unknown The ids of the history that the catalogue lacks.
 * @property {Record<string, boolean>} [has] What the generation can go on, if that is known.
 * @property {{ item: string, weight?: number }[]} [stored] The user's events that count, if they are known.
 * @property {(id: string) => boolean} isMissing Whether the catalogue is known to lack it.
 * @property {number} [passing] For an empty list, how many items pass the filter.
 * @property {boolean} [isFilteredOut] Whether an empty list has items without the filter.
 */

const NO_EVENTS = "No item of the catalogue has been liked yet";

/** @param {Findings} findings */
export function whyEmpty(findings) {
  const { body, has, passing, isFilteredOut } = findings;
  const isByEvents = ["together", "behavior"].includes(body.strategy);
  if (isByEvents && has?.events === false)
    return `${NO_EVENTS}, so nothing is known about what people choose together.`;
  if (body.strategy === "model" && has?.model === false)
    return "The items have no text and no vectors, so there is no model to compare them by.";
  if (passing === 0)
    return body.filter
      ? "No item passes the filter."
      : "No item is left to recommend: the catalogue is empty, or the server's own filter hides it all.";
  const needsHistory = body.only_seen || body.fallback === false;
  if (isFilteredOut && needsHistory)
    return `This list has items, but the filter lets none of them through. It passes ${counted(passing, "item")} in all.`;
  if (needsHistory && lackOfHistory(findings)) return lackOfHistory(findings);
  if (body.only_seen) return "The history has no liked item that can still be recommended.";
  if (body.strategy === "together" && has?.baskets)
    return "No basket has held an item of this history beside one that is not in it.";
  if (isByEvents) return "Nobody has gone from an item of this history to one that is not in it.";
  if (passing <= (body.history?.length ?? 0) || !needsHistory)
    return `Every item${body.filter ? " that passes the filter" : ""} is in the history already.`;
  if (body.strategy === "visual")
    return "No item of this history has a picture that could be read.";
  return "The model has no vector for the items of this history, or for no item beside them.";
}

/**
 * Nothing if the list is what its name says.
 * @param {Findings} findings
 */
export function caveat(findings) {
  const { body, items, has } = findings;
  const fillers = items.filter(({ source }) => source === "popular");
  if (fillers.length === items.length && fillers.every(({ explain }) => !explain.likes)) {
    const cause = has?.events === false ? NO_EVENTS : "None of these items has been liked";
    const hint =
      body.strategy || body.history || body.user
        ? ""
        : " Pick an item to get a list that goes by it.";
    return `${cause}, so they stand in no particular order.${hint}`;
  }
  if (body.strategy === "together" && has?.baskets === false)
    return "No basket is known that has two items, so this goes by what people chose one after another.";
  const isPersonal = body.history || body.user || body.text;
  if (body.strategy || !isPersonal || !fillers.length) return null;
  if (fillers.length < items.length)
    return `Only ${counted(items.length - fillers.length, "item")} could be chosen for this ${body.text ? "description" : "history"}. The trending list fills the rest.`;
  const noMatch = body.text
    ? "No item matches the description."
    : "Nothing in this history leads to another item.";
  const cause = lackOfHistory(findings) ?? noMatch;
  return `${cause} Meanwhile, this is the trending list.`;
}

/** @param {Findings} findings */
function lackOfHistory({ body, unknown, stored, isMissing }) {
  const picked = (body.history ?? []).filter((entry) => typeof entry === "string");
  if (body.text || picked.some((id) => !unknown.includes(id))) return null;
  if (body.user) {
    const kind = body.event_types ? `event of the type ${body.event_types[0]}` : "stored event";
    if (!stored) return `“${body.user}” may have no ${kind}, or none that leads to an item.`;
    if (!stored.length) return `“${body.user}” has no ${kind}.`;
    const likes = stored.filter(({ weight = 1 }) => weight > 0);
    if (!likes.length) return `“${body.user}” has liked nothing.`;
    const areUnknown = likes.every(({ item }) => isMissing(item));
    return areUnknown
      ? `The catalogue has none of the items that “${body.user}” last liked.`
      : null;
  }
  if (picked.length) return "The catalogue has none of the history's items.";
  if (body.history) return "The history has only dislikes. Pick an item to like.";
  return "This list goes by a history. Pick an item, or name a stored user.";
}
