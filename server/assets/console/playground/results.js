// The recommendations: one list, or those of two generations side by side.

import { callAdmin, callApi } from "../common/api.js";
import { describe, shownFields } from "../common/attributes.js";
import { capabilities } from "../common/capabilities.js";
import { announce, byId, h, render } from "../common/dom.js";
import { filterQuery } from "../common/facets.js";
import { counted, duration, modelName } from "../common/format.js";
import { itemOf } from "../common/items.js";
import { adminKey } from "../common/keys.js";
import { badge, button, empty, heading, notice, select } from "../common/parts.js";
import { Query } from "../common/query.js";
import { card, signalLegend } from "./card.js";
import { caveat, whyEmpty } from "./causes.js";
import { requestOf } from "./choices.js";
import { drawCurl } from "./curl.js";
import { drawPeek } from "./peek.js";
import { inPlaygroundWords } from "./wording.js";

const TYPING_PAUSE = 300;
const TRENDING_PAUSE = 3000;
const SIDES = ["Left", "Right"];

export class Results {
  #choices;
  #change;
  #history;
  #storedUser;
  #queries = SIDES.map((_, side) => this.#newQuery(side));
  #generations = new Query({
    ask: async (signal) => (await callAdmin("generations", { signal })).generations,
    changed: () => this.#takeGenerations(),
  });

  /**
   * @param {() => import("./choices.js").Choices} choices
   * @param {import("./choices.js").Change} change
   * @param {import("./history.js").History} history
   * @param {import("./stored-user.js").StoredUser} storedUser
   */
  constructor(choices, change, history, storedUser) {
    [this.#choices, this.#change] = [choices, change];
    [this.#history, this.#storedUser] = [history, storedUser];
  }

  /** @param {number} [delay] */
  refresh(delay) {
    for (const [side, query] of this.#queries.entries()) {
      if (this.#isAsked(side)) query.refresh(delay);
      else query.reset();
    }
  }

  stop() {
    for (const query of this.#queries) query.stop();
  }

  listGenerations() {
    if (!adminKey.value) this.#generations.reset();
    else if (this.#choices().compared) this.#generations.refresh();
  }

  draw() {
    const answers = this.#queries.map(answerOf);
    const lists = this.#choices().compared
      ? h("div.comparison", null, this.#column(0, answers[1]), this.#column(1, answers[0]))
      : this.#list(0);
    const items = answers.flatMap((answer) => answer?.items ?? []);
    render(byId("results"), heading("Up next", this.#summary(), signalLegend(items)), lists);
    drawPeek(answers[0]?.items.map(({ item }) => item));
    drawCurl([0, 1].filter((side) => this.#isAsked(side)).map((side) => this.#bodyOf(side)));
  }

  /** Gives an empty right side the newest generation that is not active. */
  #takeGenerations() {
    const { compared } = this.#choices();
    const other = this.#generations.answer?.find(({ active }) => !active);
    if (other && compared?.[1] === "")
      this.#change({ compared: [compared[0], String(other.id)] }, 1);
    else this.draw();
  }

  #newQuery(side) {
    const query = new Query({
      ask: (signal) => ask(this.#bodyOf(side), query.answer, signal),
      pause: () => (this.#choices().strategy === "popular" ? TRENDING_PAUSE : null),
      changed: () => {
        this.draw();
        const { items, generation, isRenewal } = answerOf(query) ?? {};
        if (items && !isRenewal)
          announce(`${counted(items.length, "recommendation")} from generation ${generation}`);
      },
    });
    return query;
  }

  #isAsked(side) {
    return side === 0 || Boolean(this.#choices().compared?.[side]);
  }

  #bodyOf(side) {
    const generation = this.#choices().compared?.[side];
    return { ...requestOf(this.#choices(), shownFields()), ...(generation && { generation }) };
  }

  #summary() {
    const [left, right] = this.#queries.map(answerOf);
    if (!this.#choices().compared)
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
      { role: "group", "aria-label": `${SIDES[side]} list` },
      h("label.field", null, `${SIDES[side]} generation`, this.#picker(side)),
      this.#isAsked(side) ? this.#list(side, other) : empty(hint),
    );
  }

  #picker(side) {
    const [{ compared }, kept] = [this.#choices(), this.#generations.answer];
    const choose =
      (pause) =>
      ({ target }) => {
        const name = target.value.trim();
        this.#change({ compared: side ? [compared[0], name] : [name, compared[1]] }, pause);
      };
    const name = compared[side];
    if (!kept) {
      const placeholder = side ? "An id or a label" : "The active one";
      const oninput = choose(TYPING_PAUSE);
      return h("input", { value: name, placeholder, autocapitalize: "off", oninput });
    }
    const words = ({ id, label, model, active }) =>
      [id, label, modelName(model), active && "active"].filter(Boolean).join(" · ");
    const chosen = kept.find(({ id, label }) => name === String(id) || name === label);
    const choices = [
      ["", side ? "None" : "The active one"],
      ...kept.map((generation) => [String(generation.id), words(generation)]),
      ...(name && !chosen ? [[name, name]] : []),
    ];
    return select(choices, String(chosen?.id ?? name), { onchange: choose(0) });
  }

  #list(side, other) {
    const { answer, problem, isPending } = this.#queries[side];
    if (problem) {
      const mayPass = ![400, 404, 413].includes(problem.status);
      return [
        notice(inPlaygroundWords(problem)),
        mayPass && button("Try again", () => this.refresh()),
      ];
    }
    if (!answer) return empty("Asking…");
    const { body, items, unknown, generation, earlier } = answer;
    const cards = items.map((recommended, at) => {
      const placeIn = (list) => list.findIndex(({ id }) => id === recommended.id);
      const mark = other ? difference(at, placeIn(other.items)) : rise(at, placeIn(earlier));
      return card({ recommended, rank: at + 1, body, mark, history: this.#history });
    });
    const known = capabilities.answer;
    const findings = {
      ...answer,
      has: known?.generation === generation ? known.has : undefined,
      isMissing: (id) => itemOf(id).isMissing,
      stored: body.user === this.#choices().user ? this.#storedUser.events : undefined,
    };
    const state = {
      "aria-busy": String(isPending),
      "data-pictures": items.some(({ item }) => item.picture),
    };
    const note = cards.length > 0 && caveat(findings);
    return [
      unknown.length > 0 &&
        notice(`Skipped, since the catalogue does not have them: ${unknown.join(", ")}`, "warning"),
      note && notice(note, "accent"),
      cards.length ? h("ol.cards", state, cards) : empty(whyEmpty(findings)),
    ];
  }
}

/** `last` is the answer before. While the same is asked again, `earlier` stays the first list. */
async function ask(body, last, signal) {
  const start = performance.now();
  const response = await callApi("v1/recommend", { body, signal });
  const seconds = (performance.now() - start) / 1000;
  const items = response.items.map((one) => ({
    ...one,
    item: describe({ ...one.fields, id: one.id }),
  }));
  const isRenewal =
    body.strategy === "popular" && JSON.stringify(body) === JSON.stringify(last?.body);
  return {
    body,
    items,
    seconds,
    isRenewal,
    generation: response.generation,
    unknown: response.unknown_items,
    earlier: isRenewal ? last.earlier : items,
    ...(items.length === 0 && (await examineFilter(body, signal))),
  };
}

/** For an empty list: whether the filter is to blame. */
async function examineFilter({ filter, ...rest }, signal) {
  const { items: passing } = await callApi(`v1/facets?${filterQuery(filter ?? {})}`, { signal });
  const body = { ...rest, limit: 1 };
  const unfiltered = filter && passing > 0 && (await callApi("v1/recommend", { body, signal }));
  return { passing, isFilteredOut: Boolean(unfiltered && unfiltered.items.length) };
}

const answerOf = (query) => (query.problem ? null : query.answer);

function difference(place, otherPlace) {
  if (otherPlace < 0) return badge("Only here", "accent");
  const lead = otherPlace - place;
  return lead !== 0 && badge(`${Math.abs(lead)} ${lead > 0 ? "higher" : "lower"}`);
}

function rise(place, earlierPlace) {
  if (earlierPlace < 0) return badge("Rising", "good");
  return earlierPlace > place && badge(`Up ${earlierPlace - place}`, "good");
}
