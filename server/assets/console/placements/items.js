// Finds items by search, for a rule or a preview.

import { call } from "../common/api.js";
import { describe, learnFrom } from "../common/attributes.js";
import { cover } from "../common/cover.js";
import { h } from "../common/dom.js";
import { icon } from "../common/icons.js";
import { itemOf, remember } from "../common/items.js";
import { adminKey } from "../common/keys.js";
import { field, problemNotice } from "../common/parts.js";
import { Query } from "../common/query.js";

const SUGGESTIONS = 6;
const TYPING_PAUSE = 150;
/** Of a long list, only the first are looked up. */
const MOST_TITLES = 50;

/** @param {Record<string, string>} query */
export async function search(query, signal) {
  const path = `v1/search?${new URLSearchParams(query)}`;
  const { items } = await call(path, { key: adminKey.value, signal });
  learnFrom(items);
  return items.map(describe);
}

export const itemText = (item, ...more) =>
  h(
    "span.item-text",
    null,
    h("span.title", null, item.title),
    h("span.facts", null, item.facts.join(" · ")),
    more,
  );

export class ItemPicker {
  /** The list whose search field has the words. */
  #owner = null;
  #words = "";
  #query;
  #changed;

  /** @param {() => void} changed */
  constructor(changed) {
    this.#changed = changed;
    const ask = (signal) => search({ q: this.#words, limit: String(SUGGESTIONS) }, signal);
    this.#query = new Query({ ask, changed });
  }

  /**
   * The chosen `ids`, and a search for more. `owner` tells this list from the others.
   * @param {{ owner: any, label: string, ids: string[], set: (ids: string[]) => void }} list
   */
  view({ owner, label, ids, set }) {
    const oninput = ({ target }) => {
      [this.#owner, this.#words] = [owner, target.value.trim()];
      if (this.#words) this.#query.refresh(TYPING_PAUSE);
      else this.#close();
    };
    const suggestion = (item) => {
      const onclick = ({ currentTarget }) => {
        const input = currentTarget.closest(".picker").querySelector("input");
        input.value = "";
        input.focus();
        remember(item);
        this.#close();
        set([...new Set([...ids, item.id])]);
      };
      const attributes = { key: item.id, type: "button", onclick };
      return h("button.item-row", attributes, cover(item), itemText(item), icon("plus"));
    };
    const chosen = (id, at) => {
      const title = at < MOST_TITLES ? titleOf(id) : id;
      return chip(title, () => set(ids.filter((other) => other !== id)));
    };
    /** @type {Partial<Query>} */
    const { answer, problem } = this.#owner === owner ? this.#query : {};
    return h(
      "div.picker",
      null,
      ids.length > 0 && h("div.chips", null, ids.map(chosen)),
      field(label, h("input", { type: "search", placeholder: "Search", oninput })),
      problemNotice(problem),
      answer?.length === 0 && h("p.muted", null, "The search found no item."),
      answer?.map(suggestion),
    );
  }

  #close() {
    this.#query.reset();
    this.#changed();
  }
}

function titleOf(id) {
  const { title, isMissing } = itemOf(id);
  return isMissing ? `${id} (not in the catalogue)` : title;
}

/** Something that was chosen, and goes at a click. */
export function chip(words, onclick) {
  const attributes = { key: words, type: "button", "aria-label": `Remove ${words}`, onclick };
  return h("button.condition", attributes, h("span", null, words), icon("close"));
}
