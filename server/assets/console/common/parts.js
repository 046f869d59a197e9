// Small pieces that several pages use.

import { h } from "./dom.js";
import { ago, capitalized } from "./format.js";
import { icon } from "./icons.js";
import { adminKey } from "./keys.js";
import { reworded } from "./wording.js";

const ADMIN_KEY_HELP =
  "It is the server's `NEXTUP_ADMIN_KEY`, or else in the file `admin.key` in its data dir.";

export function heading(title, note, ...actions) {
  return h("header.heading", null, h("h2", null, title), note && h("p", null, note), actions);
}

export function button(label, onclick, attributes) {
  return h("button.button", { type: "button", onclick, ...attributes }, label);
}

/** `tone` is "good", "bad", "warning", "accent" or none. */
export const badge = (text, tone) => h("span.badge", { "data-tone": tone }, text);

export const empty = (...text) => h("p.empty", null, text);

export const timeAgo = (time) =>
  h("time", { datetime: time, title: new Date(time).toLocaleString() }, ago(time));

/** The server's messages put commands between backticks. */
export function prose(message) {
  return message.split(/`([^`]+)`/).map((part, at) => (at % 2 ? h("code", null, part) : part));
}

export function notice(message, tone = "bad") {
  const role = tone === "bad" ? "alert" : null;
  return h("div.notice", { role, "data-tone": tone }, icon("alert"), h("p", null, prose(message)));
}

/** That the server does not answer is told once, above every page. */
export const problemNotice = (problem) =>
  problem && problem.status !== 0 && notice(reworded(problem.message));

/** @param {[string, any, string][]} entries Each a name, a value and a note. */
export function figures(entries) {
  const figure = ([name, value, note]) =>
    h(
      "div.panel",
      null,
      h("dt", null, name),
      h("dd", null, h("strong", null, value), h("small", null, note)),
    );
  return h("dl.figures", null, entries.map(figure));
}

/** @param {[string, any][]} entries Each a name and a value. One without a value is left out. */
export function factList(entries) {
  const fact = ([name, value]) =>
    h("div", { key: name }, h("dt", null, name), h("dd", null, value));
  return h("dl.fact-list", null, entries.filter(([, value]) => value).map(fact));
}

export const field = (label, control) => h("label.field", null, label, control);

/** `choices` are pairs of a value and its words. */
export function select(choices, chosen, attributes) {
  const option = ([value, words]) =>
    h("option", { key: value, value, selected: value === chosen }, words);
  return h("select", attributes, choices.map(option));
}

/** What stands in for a page that cannot be shown yet. */
export function gate(title, ...body) {
  return h("section.gate.panel", { key: title }, h("h2", null, title), body);
}

/** Nothing, once there is a key. */
export const adminGate = (given) =>
  !adminKey.value && keyGate({ key: adminKey, label: "admin key", help: ADMIN_KEY_HELP, given });

/** Asks for `key` in place of a page, and calls `given` once it is set. */
export function keyGate({ key, label, help, given }) {
  return gate(
    `Enter the ${label}`,
    h("p", null, prose(help)),
    keyForm({ key, label, given }),
    h("p.fine", null, icon("lock"), "It is kept in this tab only, until you close it."),
  );
}

export function keyForm({ key, label, given = () => {} }) {
  const onsubmit = (event) => {
    event.preventDefault();
    key.set(event.target.elements.key.value.trim());
    given();
  };
  const input = h("input", {
    name: "key",
    type: "password",
    required: true,
    pattern: ".*\\S.*",
    autocomplete: "off",
  });
  return [
    h(
      "form.key-form",
      { onsubmit },
      h("label.field", null, capitalized(label), input),
      h("button.button.primary", null, "Unlock"),
    ),
    key.error && notice(`That key was refused: ${key.error.message}`),
  ];
}
