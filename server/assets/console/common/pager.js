// Steps through a list that comes newest first, a page at a time.

import { h } from "./dom.js";
import { button } from "./parts.js";

export class Pager {
  /** @type {string[]} */
  #cursors = [];
  #turned;

  /** @param {() => void} turned */
  constructor(turned) {
    this.#turned = turned;
  }

  /** Nothing on the first page. */
  get cursor() {
    return this.#cursors.at(-1);
  }

  rewind() {
    this.#cursors = [];
  }

  /**
   * @param {string} things
   * @param {string | null} next The `next_cursor` of the page that is shown.
   */
  view(things, next) {
    const step = (label, isPossible, turn) => {
      const onclick = () => {
        turn();
        this.#turned();
      };
      return button(label, onclick, { disabled: !isPossible, "aria-label": `${label} ${things}` });
    };
    // The next page may be on its way already.
    const older = () => next !== this.cursor && this.#cursors.push(next);
    return (
      Boolean(next || this.cursor) &&
      h(
        "footer.pager",
        null,
        h("span.muted", null, `Page ${this.#cursors.length + 1}`),
        step("Newer", this.cursor, () => this.#cursors.pop()),
        step("Older", next, older),
      )
    );
  }
}
