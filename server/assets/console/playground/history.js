// The items that the pretended visitor has liked or disliked, oldest first.

import { cover } from "../common/cover.js";
import { announce, byId, h, render } from "../common/dom.js";
import { icon } from "../common/icons.js";
import { itemOf, remember } from "../common/items.js";
import { withEntry } from "./choices.js";

/** @typedef {import("../common/items.js").ShownItem} ShownItem */

export class History {
  #choices;
  #change;

  /**
   * @param {() => import("./choices.js").Choices} choices
   * @param {import("./choices.js").Change} change
   */
  constructor(choices, change) {
    [this.#choices, this.#change] = [choices, change];
    byId("clear").onclick = () => {
      announce("The history is cleared");
      change({ history: [], user: "", type: "" });
      byId("history").focus();
    };
  }

  /** @param {string} id */
  has(id) {
    return this.#entries.some((entry) => entry.id === id);
  }

  /** @param {ShownItem} item */
  add(item, isDisliked = false) {
    remember(item);
    const history = withEntry(this.#entries, { id: item.id, isDisliked });
    this.#set(history, `${item.title} ${isDisliked ? "is disliked" : "is in the history"}`);
  }

  /** @param {ShownItem} item */
  remove(item) {
    const history = this.#entries.filter(({ id }) => id !== item.id);
    this.#set(history, `${item.title} is removed from the history`);
  }

  /** @param {any} invitation What stands in place of an empty one. */
  draw(invitation) {
    const chips = this.#entries.map((entry) => this.#chip(entry));
    byId("clear").hidden = !chips.length && !this.#choices().user;
    render(byId("picked"), chips.length ? h("ol.history", null, chips) : invitation);
  }

  get #entries() {
    return this.#choices().history;
  }

  #set(history, words) {
    announce(words);
    this.#change({ history });
    // On a phone the chips scroll sideways, and the latest is the last.
    byId("picked").firstElementChild?.scrollTo({ left: 1e6 });
  }

  #chip({ id, isDisliked }) {
    const item = itemOf(id);
    const toggle = () => {
      const turned = (entry) => (entry.id === id ? { id, isDisliked: !isDisliked } : entry);
      announce(`${item.title} is ${isDisliked ? "liked" : "disliked"}`);
      this.#change({ history: this.#entries.map(turned) });
    };
    const dislike = {
      title: "Dislike",
      "aria-label": `Dislike ${item.title}`,
      "aria-pressed": String(isDisliked),
    };
    const remove = { title: "Remove", "aria-label": `Remove ${item.title}` };
    return h(
      "li",
      { key: id, "data-disliked": isDisliked },
      cover(item),
      h("span.title", { title: item.title }, item.title),
      h(
        "button.icon-button.dislike",
        { type: "button", onclick: toggle, ...dislike },
        icon("dislike"),
      ),
      h(
        "button.icon-button",
        { type: "button", onclick: () => this.remove(item), ...remove },
        icon("close"),
      ),
    );
  }
}
