// Edits a filter a condition at a time.

import { attributeNames, valuesOf } from "../common/attributes.js";
import {
  OPERATORS,
  conditionsOf,
  filterOf,
  inWords,
  operandFrom,
  withCondition,
} from "../common/conditions.js";
import { h } from "../common/dom.js";
import { facetsOf, unmatchedNotices } from "../common/facets.js";
import { field, select } from "../common/parts.js";
import { chip } from "./items.js";

const COMPARED_WITH = [
  ["value", "a value"],
  ["item", "the viewed item's"],
];

/** The attributes that have been typed into a condition. Only their values are asked for. */
const named = new Set();

function knownValues(name) {
  const stored = (named.has(name) && facetsOf(name)?.values.map(({ value }) => value)) || [];
  return [...new Set([...stored, ...valuesOf(name)])];
}

/** The suggestions that every filter's fields share. */
export function suggestions() {
  const list = (id, values) =>
    h(
      "datalist",
      { id },
      values.map((value) => h("option", { key: value, value: String(value) })),
    );
  const names = attributeNames();
  return [
    list("attribute-names", names),
    names.map((name, at) => list(`values-${at}`, knownValues(name))),
  ];
}

/**
 * `set` gets `undefined` once the last condition is gone.
 * @param {object | undefined} filter
 * @param {(filter: object | undefined) => void} set
 */
export function filterEditor(filter, set) {
  const conditions = conditionsOf(filter ?? {});
  const setConditions = (all) => set(all.length ? filterOf(all) : undefined);
  const onsubmit = (event) => {
    event.preventDefault();
    setConditions(withCondition(conditions, conditionIn(event.target.elements)));
    event.target.reset();
    adapt(event.target.elements);
  };
  const without = (condition) => () =>
    setConditions(conditions.filter((other) => other !== condition));
  const input = (name, list) => h("input", { name, list, required: true, autocomplete: "off" });
  return [
    conditions.length > 0 &&
      h(
        "div.chips",
        null,
        conditions.map((condition) => chip(inWords(condition), without(condition))),
      ),
    unmatchedNotices(filter ?? {}),
    h(
      "form.fields",
      { onsubmit, oninput: ({ currentTarget }) => adapt(currentTarget.elements) },
      field("Attribute", input("attribute", "attribute-names")),
      field("Condition", select([...OPERATORS], "$eq", { name: "operator" })),
      field("Compared with", select(COMPARED_WITH, "value", { name: "kind" })),
      field("Value", input("operand")),
      h("button.button", null, "Add condition"),
    ),
  ];
}

/** Beside the viewed item's value, the last field holds a factor, which is optional. */
function adapt({ attribute, kind, operand }) {
  const isFactor = kind.value === "item";
  if (attributeNames().includes(attribute.value)) {
    named.add(attribute.value);
    facetsOf(attribute.value);
  }
  operand.required = !isFactor;
  operand.placeholder = isFactor ? "Times, such as 1.3" : "";
  operand.pattern = isFactor ? "[0-9]*[.]?[0-9]+" : ".*";
  operand.setAttribute(
    "list",
    isFactor ? "" : `values-${attributeNames().indexOf(attribute.value)}`,
  );
}

function conditionIn({ attribute, operator, kind, operand }) {
  const [name, text] = [attribute.value.trim(), operand.value.trim()];
  // With no example to go by, what looks like a number or a truth is taken for one.
  const known = knownValues(name).length ? knownValues(name) : [0, true];
  const reference = { $item: name, times: text ? Number(text) : undefined };
  return {
    name,
    operator: operator.value,
    operand: kind.value === "item" ? reference : operandFrom(text, operator.value, known),
  };
}
