// The page that is live, beside the one that the draft would give.

import { callAdmin } from "../common/api.js";
import { describe, shownFields } from "../common/attributes.js";
import { cover } from "../common/cover.js";
import { h } from "../common/dom.js";
import { badge, empty, field, heading, notice } from "../common/parts.js";
import { Query } from "../common/query.js";
import { inPageWords, lackOf, pathOf } from "./draft.js";
import { itemText } from "./items.js";

const TYPING_PAUSE = 250;
const MARKS = {
  pin: badge("Pinned", "accent"),
  boost: badge("Boosted", "good"),
  bury: badge("Buried", "warning"),
};

export class Preview {
  #user = "";
  #day = "";
  /** @type {string[]} */
  #viewed = [];
  #draft;
  #live;
  #drafted;

  /**
   * @param {() => import("./draft.js").Draft} draft
   * @param {() => void} changed
   */
  constructor(draft, changed) {
    const query = (definitionOf) =>
      new Query({ ask: (signal) => this.#ask(draft().name, definitionOf(), signal), changed });
    this.#draft = draft;
    this.#live = query(() => undefined);
    this.#drafted = query(() => draft().definition);
  }

  refresh() {
    this.#live.refresh(TYPING_PAUSE);
    if (this.#unfinished()) this.#drafted.reset();
    else this.#drafted.refresh(TYPING_PAUSE);
  }

  reset() {
    for (const query of [this.#live, this.#drafted]) query.reset();
  }

  /** @param {import("./items.js").ItemPicker} picker */
  view(picker) {
    const input = (type, value, set) => {
      const oninput = ({ target }) => {
        set(target.value.trim());
        this.refresh();
      };
      return h("input", { type, value, oninput, autocomplete: "off" });
    };
    const setViewed = (ids) => {
      this.#viewed = ids.slice(-1);
      this.refresh();
    };
    const arm = this.#live.answer?.arm;
    return [
      heading("Preview", "Nothing here is counted"),
      h(
        "div.fields",
        null,
        field(
          "User",
          input("text", this.#user, (user) => (this.#user = user)),
        ),
        field(
          "Day",
          input("date", this.#day, (day) => (this.#day = day)),
        ),
      ),
      picker.view({ owner: this, label: "Item in view", ids: this.#viewed, set: setViewed }),
      h(
        "div.pages",
        null,
        page("Live", arm && badge(`Arm ${arm}`), this.#live),
        page("Draft", null, this.#drafted, this.#unfinished()),
      ),
    ];
  }

  /** Says which rule is half made. The server would refuse the draft. */
  #unfinished() {
    const lacks = this.#draft().definition.rules.map(lackOf);
    const at = lacks.findIndex(Boolean);
    return at >= 0 && `Rule ${at + 1} needs ${lacks[at]}.`;
  }

  #ask(name, definition, signal) {
    const request = {
      user: this.#user || undefined,
      history: this.#viewed.length ? this.#viewed : undefined,
      fields: shownFields(),
      explain: true,
    };
    const body = { definition, request, at: this.#day || undefined };
    return callAdmin(`${pathOf(name)}/preview`, { body, signal });
  }
}

function page(title, mark, { answer, problem }, unfinished) {
  const row = ({ id, fields, source, explain }) => {
    const item = describe({ ...fields, id });
    const actions = new Set((explain.rules ?? []).map(({ action }) => action));
    const marks = [
      [...actions].map((action) => MARKS[action]),
      source === "explore" && badge("New"),
    ];
    return h("li.item-row", { key: id }, cover(item), itemText(item, h("span", null, marks)));
  };
  const list = answer?.items.length ? h("ol", null, answer.items.map(row)) : empty("No items");
  return h(
    "section",
    { "aria-label": title },
    h("h3", null, title, " ", mark),
    unfinished && empty(unfinished),
    problem ? notice(inPageWords(problem.message), "warning") : answer && list,
  );
}
