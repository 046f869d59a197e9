// One user's stored events, and the way to erase them.

import { addressOf, record } from "../common/address.js";
import { callWithAdminKey } from "../common/api.js";
import { confirmThen } from "../common/confirmation.js";
import { announce, h } from "../common/dom.js";
import { counted, money } from "../common/format.js";
import { icon } from "../common/icons.js";
import { itemOf } from "../common/items.js";
import { Pager } from "../common/pager.js";
import { badge, button, empty, heading, problemNotice, timeAgo } from "../common/parts.js";
import { Query } from "../common/query.js";
import { table } from "../common/table.js";
import { eventsOf, pathOfUser, usersStartingWith } from "../common/users.js";

const TYPING_PAUSE = 300;
const LISTED_EVENTS = 10;

const COLUMNS = [
  { name: "Item", cell: itemCell },
  { name: "Time", cell: ({ time }) => (time ? timeAgo(time) : "–") },
  { name: "Type", cell: ({ type }) => type ?? "–" },
  { name: "Basket", cell: ({ basket }) => basket ?? "–" },
  { name: "Weight", kind: "number", cell: ({ weight }) => weight ?? "–" },
  { name: "Value", kind: "number", cell: ({ value }) => (value == null ? "–" : money(value)) },
];

export class UserEvents {
  user = "";
  #query;
  #pager = new Pager(() => this.#query.refresh());
  /** What the last erasure did, until another user is chosen. */
  #outcome = null;
  #changed;
  #erased;

  /**
   * @param {() => void} changed
   * @param {() => void} erased
   */
  constructor(changed, erased) {
    [this.#changed, this.#erased] = [changed, erased];
    const ask = (signal) =>
      eventsOf(this.user, { limit: LISTED_EVENTS, cursor: this.#pager.cursor, signal });
    this.#query = new Query({ ask, changed });
  }

  /** @param {boolean} isWanted */
  follow(isWanted, delay = 0) {
    this.#outcome = null;
    this.#pager.rewind();
    this.#query.reset();
    if (isWanted && this.user) this.#query.refresh(delay);
  }

  view() {
    const [{ user }, { answer, problem }] = [this, this.#query];
    const oninput = ({ target }) => {
      this.user = target.value.trim();
      record(addressOf("data", this.user && { user: this.user }), Boolean(user));
      this.follow(true, TYPING_PAUSE);
      this.#changed();
    };
    const input = { type: "text", value: user, list: "data-users", "aria-label": "User", oninput };
    const option = (value) => h("option", { key: value, value });
    return [
      heading("A user's events", "Newest first"),
      h(
        "div.user-search",
        null,
        h(
          "label.with-icon",
          null,
          icon("user"),
          h("input", {
            ...input,
            placeholder: "A user's id",
            autocomplete: "off",
            autocapitalize: "off",
          }),
        ),
        h("datalist", { id: "data-users" }, usersStartingWith(user).map(option)),
        answer?.events.length > 0 &&
          h("a.button", { href: addressOf("playground", { user }) }, "Recommend"),
        answer && !this.#outcome && button([icon("trash"), "Erase"], () => this.#erase(user)),
      ),
      problemNotice(problem),
      answer && this.#events(answer),
    ];
  }

  #events({ id, events, next_cursor: older }) {
    if (!events.length) return empty(this.#outcome ?? `“${id}” has no stored events.`);
    return [table(COLUMNS, events, () => null), this.#pager.view("events", older)];
  }

  #erase(user) {
    const question = {
      title: `Erase “${user}”?`,
      text: "All of this user's events are deleted at once. This cannot be undone, and no later import brings them back.",
      verb: "Erase",
      destroys: true,
    };
    confirmThen(question, async () => {
      const answer = await callWithAdminKey(pathOfUser(user), { method: "DELETE" });
      this.follow(true);
      this.#outcome = `“${user}” is erased, with ${counted(answer.events_deleted, "event")}.`;
      announce(this.#outcome);
      this.#erased();
    });
  }
}

function itemCell({ item: id, recommendation_id: response }) {
  const { title, isMissing } = itemOf(id);
  return [
    h("span", { title: id }, title),
    isMissing && badge("Unknown item", "warning"),
    response && badge("Clicked in a widget", "accent"),
  ];
}
