// The field for a stored user, and that user's latest events.

import { addressOf } from "../common/address.js";
import { cover } from "../common/cover.js";
import { byId, h, inputById, render, showValue } from "../common/dom.js";
import { ago, counted } from "../common/format.js";
import { itemOf } from "../common/items.js";
import { adminKey } from "../common/keys.js";
import { keyForm, notice, select } from "../common/parts.js";
import { Query } from "../common/query.js";
import { eventsOf, usersStartingWith } from "../common/users.js";
import { inPlaygroundWords } from "./wording.js";

const TYPING_PAUSE = 300;
const READ_EVENTS = 200;
const SHOWN_EVENTS = 12;
const INVITED_USERS = 3;

export class StoredUser {
  #choices;
  #change;
  #query;
  /** Whose events the query has. */
  #user = "";

  /**
   * @param {() => import("./choices.js").Choices} choices
   * @param {import("./choices.js").Change} change
   * @param {() => void} loaded
   */
  constructor(choices, change, loaded) {
    [this.#choices, this.#change] = [choices, change];
    this.#query = new Query({
      ask: (signal) => eventsOf(this.#user, { limit: READ_EVENTS, signal }),
      changed: loaded,
    });
    const input = inputById("user");
    input.oninput = () => change({ user: input.value.trim(), type: "" }, TYPING_PAUSE);
  }

  /** The events that count, newest first. `undefined` if they are not known. */
  get events() {
    const { type } = this.#choices();
    const { answer } = this.#query;
    const events = answer?.events.filter((event) => !type || event.type === type);
    return events?.length || !answer?.next_cursor ? events : undefined;
  }

  /** Offers a few users to a visitor who has picked nothing. */
  invitation() {
    if (this.#choices().user) return null;
    const choice = (user) =>
      h("button.link", { type: "button", onclick: () => this.#change({ user }) }, user);
    const users = usersStartingWith("").slice(0, INVITED_USERS);
    return h(
      "p.invitation",
      null,
      h("span", null, "Pick a few items, as a visitor would", users.length ? ", or try" : "."),
      users.map(choice),
    );
  }

  draw() {
    const { user } = this.#choices();
    showValue(inputById("user"), user);
    const option = (value) => h("option", { key: value, value });
    render(byId("users"), usersStartingWith(user).map(option));
    const readable = adminKey.value ? user : "";
    if (readable !== this.#user) {
      this.#user = readable;
      this.#query.reset();
      if (readable) this.#query.refresh(TYPING_PAUSE);
    }
    render(byId("stored"), user && this.#view());
  }

  #view() {
    const [{ user, type }, { answer, problem }] = [this.#choices(), this.#query];
    if (!adminKey.value) {
      const text = `The list uses the events of “${user}”. To see them here, enter the admin key.`;
      return h("div.invitation", null, text, keyForm({ key: adminKey, label: "admin key" }));
    }
    if (problem) return notice(inPlaygroundWords(problem));
    if (!answer) return h("p.invitation", null, "Reading the events…");
    if (!answer.events.length) return h("p.invitation", null, `“${user}” has no stored events.`);
    const types = new Set([...answer.events.map((event) => event.type), type].filter(Boolean));
    const choices = [["", "All types"], ...[...types].map((name) => [name, `Only ${name}`])];
    const onchange = ({ target }) => this.#change({ type: target.value });
    const events = this.events ?? [];
    const amount = `${answer.next_cursor ? "Over " : ""}${counted(events.length, "stored event")}`;
    return [
      h(
        "p.stored-summary",
        null,
        h("a", { href: addressOf("data", { user }) }, amount),
        h("span", null, "Newest first"),
        (types.size > 1 || type) &&
          select(choices, type, { "aria-label": "Events that count", onchange }),
      ),
      h(
        "ol.history.stored",
        { tabindex: 0, "aria-label": "Stored events" },
        events.slice(0, SHOWN_EVENTS).map(chip),
      ),
    ];
  }
}

function chip({ item: id, type, time, weight }) {
  const item = itemOf(id);
  const remark = item.isMissing ? "not in the catalogue" : weight === 0 && "only shown";
  return h(
    "li",
    { "data-disliked": weight < 0 },
    cover(item),
    h(
      "span.item-text",
      null,
      h("span.title", { title: item.title }, item.title),
      h("span.facts", null, [type, remark || (time && ago(time))].filter(Boolean).join(" · ")),
    ),
  );
}
