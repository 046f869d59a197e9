// The items that the pretended visitor has liked or disliked, oldest first.

import { cover } from "../common/cover.js";
import { announce, byId, h, render } from "../common/dom.js";
import { icon } from "../common/icons.js";
import { heading } from "../common/parts.js";

export class History {
  #entries = new Map();
  #changed;

  constructor(changed) {
    this.#changed = changed;
    this.#draw();
  }

  has(id) {
    return this.#entries.has(id);
  }

  /** An item that is there already becomes the latest. */
  add(item, isDisliked = false) {
    this.#entries.delete(item.id);
    this.#entries.set(item.id, { item, isDisliked });
    this.#report(`${item.title} ${isDisliked ? "is disliked" : "is in the history"}`);
  }

  remove(item) {
    this.#entries.delete(item.id);
    this.#report(`${item.title} is removed from the history`);
  }

  titles() {
    return new Map([...this.#entries].map(([id, { item }]) => [id, item.title]));
  }

  /** As a request has it. */
  events() {
    return [...this.#entries].map(([id, { isDisliked }]) => (isDisliked ? { id, weight: -1 } : id));
  }

  #report(change) {
    announce(change);
    this.#draw();
    this.#changed();
  }

  #draw() {
    const chips = [...this.#entries.values()].map((entry) => this.#chip(entry));
    const clear = () => {
      this.#entries.clear();
      this.#report("The history is cleared");
    };
    render(
      byId("history"),
      heading(
        "History",
        chips.length > 1 && "Oldest first",
        chips.length > 0 && h("button.link", { type: "button", onclick: clear }, "Clear"),
      ),
      chips.length
        ? h("ol.history", null, chips)
        : h(
            "p.invitation",
            null,
            "Pick a few items, as a visitor would, and watch the list change.",
          ),
    );
  }

  #chip(entry) {
    const { item, isDisliked } = entry;
    const toggle = () => {
      entry.isDisliked = !isDisliked;
      this.#report(`${item.title} is ${isDisliked ? "liked" : "disliked"}`);
    };
    const dislike = {
      title: "Dislike",
      "aria-label": `Dislike ${item.title}`,
      "aria-pressed": String(isDisliked),
    };
    const remove = { title: "Remove", "aria-label": `Remove ${item.title}` };
    return h(
      "li",
      { key: item.id, "data-disliked": isDisliked },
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
