// The search of the catalogue, whose items go into the history at a click.

import { callApi } from "../common/api.js";
import { describe, learnFrom } from "../common/attributes.js";
import { capabilities } from "../common/capabilities.js";
import { cover } from "../common/cover.js";
import { byId, h, inputById, render } from "../common/dom.js";
import { counted } from "../common/format.js";
import { icon } from "../common/icons.js";
import { button, empty, notice, prose } from "../common/parts.js";
import { Query } from "../common/query.js";
import { inPlaygroundWords } from "./wording.js";

const LIMIT = 40;
const TYPING_PAUSE = 150;
const STEPS = { ArrowDown: 1, ArrowUp: -1, ArrowRight: 1, ArrowLeft: -1 };

export class Catalogue {
  #input = inputById("search");
  #list = byId("found");
  #history;
  /** The list is one stop for Tab, and arrows move within it. This is the id of the stop. */
  #stop = null;

  /** `searched` hears of each outcome. */
  constructor(history, searched) {
    this.#history = history;
    this.query = new Query({
      ask: (signal) => this.#search(signal),
      changed: searched,
    });
    this.#input.oninput = () => this.query.refresh(TYPING_PAUSE);
    this.#input.addEventListener(
      "keydown",
      (event) => event.key === "ArrowDown" && this.#step(event, -1),
    );
    addEventListener("keydown", (event) => {
      const isPlain = !(
        event.ctrlKey ||
        event.metaKey ||
        /** @type {Element} */ (event.target).matches("input, textarea, select")
      );
      if (event.key !== "/" || !isPlain || !this.#input.offsetParent) return;
      event.preventDefault();
      this.#input.focus();
      this.#input.select();
    });
  }

  draw() {
    const { answer, problem } = this.query;
    if (problem) {
      render(byId("found-count"));
      render(
        this.#list,
        notice(inPlaygroundWords(problem)),
        problem.status !== 400 && button("Try again", () => this.query.refresh()),
      );
    } else if (answer) {
      const { words, items } = answer;
      const stop = items.find(({ id }) => id === this.#stop) ?? items[0];
      const rows = items.map((item, at) => this.#row(item, at, item === stop));
      const order = capabilities.answer?.has.events && "Popular first";
      render(byId("found-count"), words ? amount(answer) : order);
      // A new search is a new list, which starts at its top.
      render(this.#list, rows.length ? h("ul.found", { key: words }, rows) : nothingFound(answer));
    }
  }

  async #search(signal) {
    const words = this.#input.value.trim();
    const { items, total } = await callApi(
      `v1/search?${new URLSearchParams({ q: words, limit: String(LIMIT) })}`,
      { signal },
    );
    learnFrom(items);
    return { words, total, items: items.map(describe) };
  }

  #row(item, at, isStop) {
    const isChosen = this.#history.has(item.id);
    const attributes = {
      type: "button",
      tabindex: isStop ? 0 : -1,
      "aria-pressed": String(isChosen),
      onclick: () => {
        this.#stop = item.id;
        if (isChosen) this.#history.remove(item);
        else this.#history.add(item);
      },
      onkeydown: (event) => event.key in STEPS && !event.altKey && this.#step(event, at),
    };
    const text = h(
      "span.item-text",
      null,
      h("span.title", null, item.title),
      h("span.facts", null, item.facts.slice(0, 2).join(" · ")),
    );
    return h(
      "li",
      { key: item.id },
      h("button.item-row", attributes, cover(item), text, icon(isChosen ? "check" : "plus")),
    );
  }

  #step(event, from) {
    event.preventDefault();
    const to = from + STEPS[event.key];
    const row = /** @type {HTMLElement} */ (this.#list.querySelectorAll(".item-row")[to]);
    if (row) {
      this.#stop = this.query.answer.items[to].id;
      this.draw();
      row.focus();
    } else if (to < 0) {
      this.#input.focus();
    }
  }
}

function amount({ items, total }) {
  return `${total > items.length ? `${items.length} of ` : ""}${counted(total, "result")}`;
}

function nothingFound({ words }) {
  if (!words) return empty(prose("The catalogue is empty. Add items with `nextup import items`."));
  return empty(`No item has all of “${words}”.`);
}
