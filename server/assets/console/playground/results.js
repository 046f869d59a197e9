// The recommendations: one list, or those of two generations side by side.

import { callAdmin, callApi } from "../common/api.js";
import { describe } from "../common/attributes.js";
import { announce, byId, h, render } from "../common/dom.js";
import { counted, duration, modelName } from "../common/format.js";
import { adminKey } from "../common/keys.js";
import { badge, button, empty, heading, notice, problemNotice } from "../common/parts.js";
import { Query } from "../common/query.js";
import { card, signalLegend } from "./card.js";
import { drawCurl } from "./curl.js";

const TYPING_PAUSE = 300;

export class Results {
  #history;
  #request;
  #isComparing = false;
  /** Each has a query, and the generation that it asks: an id, a label, or "" for the active one. */
  #sides = ["Left", "Right"].map((name) => this.#newSide(name));
  #generations = new Query({
    ask: async (signal) => (await callAdmin("generations", { signal })).generations,
    changed: () => this.#takeGenerations(),
  });

  /** `request()` gives the body that the options stand for. */
  constructor(history, request) {
    [this.#history, this.#request] = [history, request];
  }

  refresh(delay) {
    for (const side of this.#sides) {
      if (this.#isAsked(side)) side.query.refresh(delay);
      else side.query.reset();
    }
    this.#draw();
  }

  compare(isComparing) {
    this.#isComparing = isComparing;
    this.listGenerations();
    this.refresh();
  }

  listGenerations() {
    if (!adminKey.value) this.#generations.reset();
    else if (this.#isComparing) this.#generations.refresh();
  }

  #takeGenerations() {
    const [kept, [left, right]] = [this.#generations.answer, this.#sides];
    if (kept) {
      const idOf = (name) =>
        kept.find(({ id, label }) => name === String(id) || name === label)?.id;
      left.generation = String(idOf(left.generation) ?? "");
      right.generation = String(
        idOf(right.generation) ?? kept.find(({ active }) => !active)?.id ?? "",
      );
    }
    this.refresh();
  }

  #newSide(name) {
    const side = { name, generation: "" };
    const ask = async (signal) => {
      const [asked, start] = [
        { body: this.#bodyOf(side), titles: this.#history.titles() },
        performance.now(),
      ];
      const response = await callApi("v1/recommend", { body: asked.body, signal });
      return { ...response, asked, seconds: (performance.now() - start) / 1000 };
    };
    const changed = () => {
      this.#draw();
      const { answer, problem } = side.query;
      if (!problem)
        announce(
          `${counted(answer.items.length, "recommendation")} from generation ${answer.generation}`,
        );
    };
    return Object.assign(side, { query: new Query({ ask, changed }) });
  }

  #isAsked(side) {
    return side === this.#sides[0] || (this.#isComparing && side.generation !== "");
  }

  #bodyOf({ generation }) {
    return { ...this.#request(), ...(this.#isComparing && generation && { generation }) };
  }

  #draw() {
    const [left, right] = this.#sides;
    const lists = this.#isComparing
      ? h("div.comparison", null, this.#column(left, right), this.#column(right, left))
      : this.#list(left);
    render(byId("results"), heading("Up next", this.#summary(), signalLegend()), lists);
    drawCurl(this.#sides.filter((side) => this.#isAsked(side)).map((side) => this.#bodyOf(side)));
  }

  #summary() {
    const [left, right] = this.#sides.map(answerOf);
    if (!this.#isComparing)
      return left && `Generation ${left.generation} · ${duration(left.seconds)}`;
    if (!left || !right) return null;
    const shared = left.items.filter(({ id }) => right.items.some((other) => other.id === id));
    return `${shared.length} of ${Math.max(left.items.length, right.items.length)} in common`;
  }

  #column(side, other) {
    const hint =
      this.#generations.answer?.length === 1
        ? "There is only one. Re-index to get another."
        : "Name a generation to compare.";
    return h(
      "div.side",
      { role: "group", "aria-label": `${side.name} list` },
      h("label.field", null, `${side.name} generation`, this.#picker(side)),
      this.#isAsked(side) ? this.#list(side, answerOf(other)) : empty(hint),
    );
  }

  #picker(side) {
    const choose = (delay) => (event) => {
      side.generation = event.target.value.trim();
      this.refresh(delay);
    };
    const [kept, isLeft] = [this.#generations.answer, side === this.#sides[0]];
    if (!kept) {
      const placeholder = isLeft ? "The active one" : "An id or a label";
      return h("input", {
        value: side.generation,
        placeholder,
        autocapitalize: "off",
        oninput: choose(TYPING_PAUSE),
      });
    }
    const option = (value, text) =>
      h("option", { key: value, value, selected: value === side.generation }, text);
    const nameOf = ({ id, label, model, active }) =>
      [id, label, modelName(model), active && "active"].filter(Boolean).join(" · ");
    return h(
      "select",
      { onchange: choose(0) },
      option("", isLeft ? "The active one" : "None"),
      kept.map((generation) => option(String(generation.id), nameOf(generation))),
    );
  }

  #list({ query }, other) {
    const { answer, problem, isPending } = query;
    if (problem) {
      const mayPass = ![400, 404, 413].includes(problem.status);
      return [problemNotice(problem), mayPass && button("Try again", () => this.refresh())];
    }
    if (!answer) return empty("Asking…");
    const { asked, unknown_items: unknown } = answer;
    const items = answer.items.map(({ id, fields }) => describe({ ...fields, id }));
    const cards = answer.items.map((recommended, at) => {
      const mark =
        other &&
        difference(
          at,
          other.items.findIndex(({ id }) => id === recommended.id),
        );
      return card({
        item: items[at],
        recommended,
        rank: at + 1,
        asked,
        mark,
        history: this.#history,
      });
    });
    const state = {
      "aria-busy": String(isPending),
      "data-pictures": items.some(({ picture }) => picture),
    };
    return [
      unknown.length > 0 &&
        notice(`Skipped, since the catalogue no longer has them: ${unknown.join(", ")}`, "warning"),
      cards.length ? h("ol.cards", state, cards) : empty(whyEmpty(asked.body)),
    ];
  }
}

const answerOf = ({ query }) => (query.problem ? null : query.answer);

function difference(place, otherPlace) {
  if (otherPlace < 0) return badge("Only here", "accent");
  const lead = otherPlace - place;
  return lead !== 0 && badge(`${Math.abs(lead)} ${lead > 0 ? "higher" : "lower"}`);
}

function whyEmpty({ filter, only_seen: onlySeen }) {
  if (filter) return "No item passes the filter.";
  return onlySeen
    ? "Buy again ranks the history's own items. Pick some first."
    : "There is nothing left to recommend.";
}
