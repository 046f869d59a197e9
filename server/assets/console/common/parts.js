// Small pieces that several pages use.

import { h } from "./dom.js";
import { ago, capitalized, percent } from "./format.js";
import { icon } from "./icons.js";
import { adminKey } from "./keys.js";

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

export const problemNotice = (problem) => problem && notice(problem.message);

export const field = (label, control) => h("label.field", null, label, control);

/** `choices` are pairs of a value and its words. */
export function select(choices, chosen, attributes) {
  const option = ([value, words]) =>
    h("option", { key: value, value, selected: value === chosen }, words);
  return h("select", attributes, choices.map(option));
}

/** An estimate with its interval, on an axis from 0 to `scale`. */
export function range(estimate, [low, high], scale, attributes) {
  const along = (value) => percent(Math.max(value, 0) / (scale || 1), 2);
  const css = { "--low": along(low), "--estimate": along(estimate), "--high": along(high) };
  return h("span.range", { css, ...attributes });
}

/** What stands in for a page that cannot be shown yet. */
export function gate(title, ...body) {
  return h("section.gate.panel", { key: title }, h("h2", null, title), body);
}

/** Nothing, once there is a key. */
export const adminGate = (given) =>
  !adminKey.value && keyGate({ key: adminKey, label: "admin key", help: ADMIN_KEY_HELP, given });

/** Asks for `key`, and calls `given` once it is set. */
export function keyGate({ key, label, help, given }) {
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
  return gate(
    `Enter the ${label}`,
    h("p", null, prose(help)),
    h(
      "form.key-form",
      { onsubmit },
      h("label.field", null, capitalized(label), input),
      h("button.button.primary", null, "Unlock"),
    ),
    key.error && notice(`That key was refused: ${key.error.message}`),
    h("p.fine", null, icon("lock"), "It is kept in this tab only, until you close it."),
  );
}
