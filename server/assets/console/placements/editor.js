// The controls that change a draft: its settings, and its rules.

import { attributeNames } from "../common/attributes.js";
import { capabilities } from "../common/capabilities.js";
import { h } from "../common/dom.js";
import { capitalized } from "../common/format.js";
import { icon } from "../common/icons.js";
import { button, field, heading, select } from "../common/parts.js";
import { strategiesOnOffer } from "../common/strategies.js";
import { filterEditor, suggestions } from "./filter.js";

/** @typedef {import("./draft.js").Draft} Draft */
/** @typedef {import("./items.js").ItemPicker} ItemPicker */

const ACTIONS = {
  pin: "shows items in fixed places",
  boost: "multiplies the scores of items",
  bury: "puts items after all others",
  block: "never shows items",
};
const EDITED_FIELDS = "limit strategy diversity group_by generation filter fields".split(" ");

/**
 * @param {Draft} draft
 * @param {{ id: number, label: string | null }[]} generations
 */
export function settingsSection(draft, generations) {
  const { definition } = draft;
  const { request } = definition;
  const choice = (name, choices) => {
    const chosen = String(request[name] ?? "");
    const other = choices.some(([value]) => value === chosen) ? [] : [[chosen, chosen]];
    const onchange = ({ target }) => draft.set(request, name, target.value || undefined);
    return select([...choices, ...other], chosen, { onchange });
  };
  const kept = generations.map(({ id, label }) => [label ?? String(id), label ?? `Number ${id}`]);
  const strategies = strategiesOnOffer(capabilities.answer?.has, request.strategy)
    .filter((strategy) => !strategy.request.only_seen)
    .map(({ value, name }) => [value === "auto" ? "" : value, `${name} (${value})`]);
  const explore = h("input", {
    type: "number",
    min: 0,
    max: 100,
    step: "any",
    value: Number((definition.explore * 100).toFixed(6)),
    oninput: ({ target }) => draft.set(definition, "explore", Number(target.value) / 100),
  });
  const others = Object.keys(request).filter((name) => !EDITED_FIELDS.includes(name));
  return [
    heading("Settings", "A request's own fields go before these"),
    h(
      "div.fields",
      null,
      field("Number of items", number(draft, request, "limit", { min: 1, placeholder: 10 })),
      field("Strategy", choice("strategy", strategies)),
      field("Variety, from 0 to 1", number(draft, request, "diversity", { max: 1, step: "any" })),
      field(
        "One item for each",
        choice("group_by", [["", "No limit"], ...attributeNames().map((name) => [name, name])]),
      ),
      field("Slots for new items, in %", explore),
      field("Generation", choice("generation", [["", "The active one"], ...kept])),
    ),
    others.length > 0 &&
      h("p.muted", null, `It also sets ${others.join(", ")}, which stay as they are.`),
    h("h3", null, "Show only items where"),
    filterEditor(request.filter, (filter) => draft.set(request, "filter", filter)),
    suggestions(),
  ];
}

/**
 * @param {Draft} draft
 * @param {ItemPicker} picker
 */
export function rulesSection(draft, picker) {
  const { definition } = draft;
  const add = (action) => {
    const rule = { action, ...{ pin: { items: [] }, boost: { factor: 2 } }[action] };
    const onclick = () => draft.set(definition, "rules", [...definition.rules, rule]);
    return button([icon("plus"), capitalized(action)], onclick, {
      "aria-label": `Add a rule to ${action}`,
    });
  };
  return [
    heading("Rules", null, h("div.chips", null, Object.keys(ACTIONS).map(add))),
    definition.rules.map((rule, at) => ruleEditor(draft, picker, rule, `Rule ${at + 1}`)),
  ];
}

function ruleEditor(draft, picker, rule, title) {
  const { definition } = draft;
  const isPin = rule.action === "pin";
  const text = (name, attributes) => {
    const oninput = ({ target }) => draft.set(rule, name, target.value || undefined);
    return h("input", { value: rule[name], oninput, ...attributes });
  };
  // A time of day, as the API may have set, does not fit a field for a day.
  const day = (name) => text(name, { type: rule[name]?.length > 10 ? "text" : "date" });
  const remove = () =>
    draft.set(
      definition,
      "rules",
      definition.rules.filter((other) => other !== rule),
    );
  const setItems = (ids) => draft.set(rule, "items", ids.length || isPin ? ids : undefined);
  const label = isPin
    ? "Find an item to pin"
    : rule.items
      ? "Find an item"
      : "Or find single items";
  return h(
    "div.rule",
    { key: draft.keyOf(rule), role: "group", "aria-label": title },
    h(
      "header",
      null,
      h("h3", null, `${title}: ${rule.action}`),
      h("p.muted", null, ACTIONS[rule.action]),
      h(
        "button.icon-button",
        { type: "button", "aria-label": `Remove ${title.toLowerCase()}`, onclick: remove },
        icon("close"),
      ),
    ),
    !isPin &&
      !rule.items &&
      filterEditor(rule.filter, (filter) => draft.set(rule, "filter", filter)),
    !rule.filter && picker.view({ owner: rule, label, ids: rule.items ?? [], set: setItems }),
    h(
      "div.fields",
      null,
      isPin && field("Position", number(draft, rule, "position", { min: 1, placeholder: 1 })),
      rule.action === "boost" && field("Factor", number(draft, rule, "factor", { step: "any" })),
      field("First day (UTC)", day("from")),
      field("Last day (UTC)", day("until")),
      field("Note", text("name")),
    ),
  );
}

function number(draft, part, name, attributes) {
  const oninput = ({ target }) =>
    draft.set(part, name, target.value === "" ? undefined : Number(target.value));
  return h("input", { type: "number", min: 0, value: part[name], oninput, ...attributes });
}
