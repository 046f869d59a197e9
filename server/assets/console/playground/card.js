// One recommended item, with the reason for it.

import { h } from "../common/dom.js";
import { percent } from "../common/format.js";
import { icon } from "../common/icons.js";
import { cover } from "./cover.js";

const SIGNALS = ["content", "behavior", "popularity"];

/** `asked` is what the list was asked for, and `mark` says how it differs from another list. */
export function card({ item, recommended, rank, asked, mark, history }) {
  const { source, score, explain } = recommended;
  const add = { type: "button", "aria-label": `Add ${item.title} to the history`, onclick: () => history.add(item) };
  const dislike = { type: "button", title: "Dislike", "aria-label": `Dislike ${item.title}` };
  return h(
    "li.card",
    { key: item.id },
    cover(item),
    h("span.rank", { title: `Score ${Number(score.toPrecision(3))}` }, rank),
    h(
      "div.card-text",
      null,
      h("h3", null, h("button.pick", add, h("span.title", null, item.title)), mark),
      h("p.facts", null, item.facts.join(" · ")),
      h("p.reason", null, reason(recommended, asked)),
      source !== "popular" && explain && shares(explain.signals),
    ),
    h(
      "div.card-actions",
      null,
      h("button.icon-button.dislike", { ...dislike, onclick: () => history.add(item, true) }, icon("dislike")),
      h("span.icon-button", null, icon("plus")),
    ),
  );
}

function reason({ source, explain }, { body, titles }) {
  if (source === "popular") return h("span.signal", { "data-signal": "popularity" }, "Popular");
  if (body.only_seen) return "Already in the history";
  const causes = (explain?.history ?? []).map(({ id }) => h("em", null, titles.get(id) ?? id));
  if (!causes.length) return body.text ? "Matches your description" : "Fits the history as a whole";
  const joint = (at) => (at === 0 ? "" : at === causes.length - 1 ? " and " : ", ");
  return [body.text ? "Your description, with " : "Because of ", causes.map((cause, at) => [joint(at), cause])];
}

/** A negative share spoke against the item. */
function shares(signals) {
  const names = SIGNALS.filter((name) => Math.abs(signals[name]) >= 0.005);
  const mark = (name) => ({ key: name, "data-signal": name, "data-against": signals[name] < 0 });
  const part = (name) => h("span", { ...mark(name), css: { "flex-grow": Math.abs(signals[name]) * 100 } });
  const figure = (name) =>
    h("span.signal", { ...mark(name), title: name }, h("span.unseen", null, `${name} `), percent(signals[name]).replace("-", "−"));
  return h("div.shares", null, h("div.share-bar", null, names.map(part)), names.map(figure));
}

export function signalLegend() {
  const entry = (name) => h("span.signal", { "data-signal": name }, name);
  return h("div.signal-legend", { "aria-hidden": "true" }, SIGNALS.map(entry));
}
