// One recommended item, with the reason for it.

import { cover } from "../common/cover.js";
import { h } from "../common/dom.js";
import { capitalized, counted, duration, percent } from "../common/format.js";
import { icon } from "../common/icons.js";
import { itemOf } from "../common/items.js";

/** A smaller share would be shown as 0%. */
const LEAST_SHARE = 0.005;
const NEW_SECONDS = 86_400;
/** Of the strongest cause, what another must reach to be named. */
const STRONG_SHARE = 0.7;

/** `body` is the list's request, and `mark` says how it differs from another list. */
export function card({ recommended, rank, body, mark, history }) {
  const { item, source, score, explain } = recommended;
  const add = {
    type: "button",
    title: `Add to the history. Its score is ${Number(score.toPrecision(3))}.`,
    "aria-label": `Add ${item.title} to the history`,
    onclick: () => history.add(item),
  };
  const dislike = { type: "button", title: "Dislike", "aria-label": `Dislike ${item.title}` };
  return h(
    "li.card",
    { key: item.id },
    cover(item),
    h("span.rank", null, h("strong", null, rank), h("span", null, item.categories[0])),
    h(
      "div.card-text",
      null,
      h("h3", null, h("button.pick", add, h("span.title", null, item.title)), mark),
      h("p.facts", null, item.facts.join(" · ")),
      h("p.reason", null, reason(recommended, body)),
      explain.live && h("p.facts", null, lately(explain.live)),
      source !== "popular" && shares(explain.signals),
    ),
    h(
      "div.card-actions",
      null,
      h(
        "button.icon-button.dislike",
        { ...dislike, onclick: () => history.add(item, true) },
        icon("dislike"),
      ),
      h("span.icon-button", null, icon("plus")),
    ),
  );
}

function reason({ source, explain }, body) {
  if (source === "popular" && !explain.likes) return "Has no likes yet";
  if (source === "popular") return h("span.signal", { "data-signal": "popularity" }, "Popular");
  if (source === "pinned") return "Pinned by the placement";
  if (source === "explore") return "Has had few chances";
  if (body.only_seen) return "Already in the history";
  const causes = strongest(explain.history).map(({ id }) => h("em", null, itemOf(id).title));
  if (!causes.length) return body.text ? "Matches your description" : "Fits the history as a whole";
  const joint = (at) => (at === 0 ? "" : at === causes.length - 1 ? " and " : ", ");
  return [
    body.text ? "Your description, with " : "Because of ",
    causes.map((cause, at) => [joint(at), cause]),
  ];
}

/** What the ranker read of the item's live signals. */
function lately({ age_seconds: age, count_1_hour: likes }) {
  const facts = [
    Math.round(likes) > 0 && `About ${counted(Math.round(likes), "like")} lately`,
    age < NEW_SECONDS && `First liked ${duration(age)} ago`,
  ];
  return facts.filter(Boolean).join(" · ");
}

/** The API lists any item that speaks for it at all, but a faint likeness is no reason to give. */
function strongest(causes) {
  const isStrong = (cause, signal) =>
    signal !== "id" &&
    cause[signal] > 0 &&
    causes.every((other) => cause[signal] >= (other[signal] ?? 0) * STRONG_SHARE);
  return causes.filter(
    (cause, at) => at === 0 || Object.keys(cause).some((signal) => isStrong(cause, signal)),
  );
}

/** A negative share spoke against the item. */
function shares(signals) {
  const names = namesIn(signals);
  const mark = (name) => ({ key: name, "data-signal": name, "data-against": signals[name] < 0 });
  const part = (name) =>
    h("span", { ...mark(name), css: { "flex-grow": Math.abs(signals[name]) * 100 } });
  // A full bar would pass for a perfect score, so a lone signal is named instead.
  const isAlone = names.length === 1;
  const label = (name) => h(isAlone ? "span" : "span.unseen", null, `${capitalized(name)} `);
  const figure = (name) =>
    h(
      "span.signal",
      { ...mark(name), title: capitalized(name) },
      label(name),
      percent(signals[name]).replace("-", "−"),
    );
  return h(
    "div.shares",
    null,
    !isAlone && h("div.share-bar", null, names.map(part)),
    names.map(figure),
  );
}

const namesIn = (signals) =>
  Object.keys(signals).filter((name) => Math.abs(signals[name]) >= LEAST_SHARE);

/** Of the signals that these items' cards show. */
export function signalLegend(items) {
  const shown = items.filter(({ source }) => source !== "popular");
  const names = new Set(shown.flatMap(({ explain }) => namesIn(explain.signals)));
  const ordered = Object.keys(shown[0]?.explain.signals ?? {}).filter((name) => names.has(name));
  const entry = (name) => h("span.signal", { key: name, "data-signal": name }, capitalized(name));
  return h(
    "div.signal-legend",
    { "aria-hidden": "true" },
    [...new Set([...ordered, ...names])].map(entry),
  );
}
