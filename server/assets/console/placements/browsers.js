// What browsers may do with a placement, and the snippet that puts it on a page.

import { attributeNames, cardFields, hasLink } from "../common/attributes.js";
import { copyButton } from "../common/copy.js";
import { h } from "../common/dom.js";
import { field, heading, notice, prose, select } from "../common/parts.js";
import { chip } from "./items.js";

/** @typedef {import("./draft.js").Draft} Draft */

const PUBLIC_HELP =
  "Pages can show it with no key. Anyone can then read the fields below, of any item that it may show.";
const TRUST_HELP =
  "Anyone can report a purchase of any value. While this is off, such money counts as 0 in the revenue and in experiments.";
const SNIPPET_HELP =
  "The server's `--cors-origins` must name your site. Add `item=\"ID\"` on a product's page. The `svg` holds the widget's place until it loads.";
const LINK_PATTERN = 'link-pattern="/products/{id}"';
const LINK_HELP =
  "No field has an item's address, so set `link-pattern` to that of your product pages.";

/**
 * @param {Draft} draft
 * @param {() => void} redraw
 */
export function browsersSection(draft, redraw) {
  const { definition } = draft;
  const { request } = definition;
  const fields = request.fields ?? [];
  const setFields = (names) => draft.set(request, "fields", names.length ? names : undefined);
  const setPublic = (isOn) => {
    if (isOn && !fields.length) setFields(cardFields());
    draft.set(definition, "public", isOn);
  };
  const setTrust = (isOn) => draft.set(definition, "trust_browser_values", isOn);
  const add = ({ target }) => {
    const name = target.value;
    target.value = "";
    if (name) setFields([...fields, name]);
  };
  const without = (name) => () => setFields(fields.filter((other) => other !== name));
  const others = attributeNames().filter((name) => name !== "id" && !fields.includes(name));
  return [
    heading("Browsers", "A widget on your site, with no back end"),
    setting("Public", PUBLIC_HELP, definition.public, setPublic),
    fields.length > 0 &&
      h(
        "div.chips",
        { role: "group", "aria-label": "Fields" },
        fields.map((name) => chip(name, without(name))),
      ),
    field(
      "Fields that come with each item",
      select([["", "Add a field"], ...others.map((name) => [name, name])], "", { onchange: add }),
    ),
    definition.public &&
      !fields.length &&
      notice("With no fields, the widget shows only ids.", "warning"),
    setting(
      "Count the money that browsers report",
      TRUST_HELP,
      definition.trust_browser_values,
      setTrust,
    ),
    draft.isPublished
      ? snippet(draft.name, hasLink(fields), redraw)
      : definition.public && h("p.muted", null, "Save it to get the snippet for your pages."),
  ];
}

function setting(label, help, checked, set) {
  const onchange = ({ target }) => set(target.checked);
  const input = h("input", { type: "checkbox", role: "switch", checked, onchange });
  return h("div.setting", null, h("label.switch", null, input, label), h("p.muted", null, help));
}

function snippet(name, isLinked, redraw) {
  const escaped = (text) => text.replace(/[&"<>\p{Cc}]/gu, (one) => `&#${one.codePointAt(0)};`);
  const script = new URL("nextup.js", location.origin + location.pathname).href;
  const code = [
    `<script async src="${escaped(script)}"></script>`,
    `<nextup-widget placement="${escaped(name)}"${isLinked ? "" : ` ${LINK_PATTERN}`}>`,
    '  <svg height="20em" width="0" display="block"></svg>',
    "</nextup-widget>",
  ].join("\n");
  return h(
    "div.rule",
    null,
    h("header.heading", null, h("h3", null, "Paste this into a page"), copyButton(code, redraw)),
    h("pre.code", null, code),
    !isLinked && h("p.muted", null, prose(LINK_HELP)),
    h("p.muted", null, prose(SNIPPET_HELP)),
  );
}
