// Two ways to edit one filter: a condition at a time, or as JSON.

import { attributeNames, likeliestToFilterOn, valuesOf } from "../common/attributes.js";
import { capabilities } from "../common/capabilities.js";
import {
  OPERATORS,
  conditionsOf,
  filterOf,
  inWords,
  isBound,
  isComparable,
  operandFrom,
  withCondition,
} from "../common/conditions.js";
import { byId, h, render } from "../common/dom.js";
import { facetsOf, unmatchedNotices } from "../common/facets.js";
import { count } from "../common/format.js";
import { icon } from "../common/icons.js";
import { notice } from "../common/parts.js";
import { filterIn } from "./choices.js";
import { boundNeedsNumber } from "./wording.js";

const TYPING_PAUSE = 400;
const OFFERED_VALUES = 20;
const NOT_A_FILTER =
  'This is not a whole filter in JSON, such as `{"brand": "Acme"}`, so the last one still applies.';

/**
 * @typedef {object} Controls
 * @property {HTMLSelectElement} attribute
 * @property {HTMLSelectElement} operator
 * @property {HTMLInputElement} operand
 */

export class FilterEditor {
  #form = /** @type {HTMLFormElement & { elements: Controls }} */ (byId("condition"));
  #json = /** @type {HTMLTextAreaElement} */ (byId("filter-json"));
  #choices;
  #change;
  #timer;
  /** The filter that the JSON field stands for. */
  #written = "{}";

  /**
   * @param {() => import("./choices.js").Choices} choices
   * @param {import("./choices.js").Change} change
   */
  constructor(choices, change) {
    [this.#choices, this.#change] = [choices, change];
    const [toggle, editor] = [byId("filter-toggle"), byId("filter-editor")];
    const { attribute, operator } = this.#form.elements;
    render(
      operator,
      [...OPERATORS].map(([value, words]) => h("option", { value }, words)),
    );
    toggle.onclick = () => {
      editor.hidden = !editor.hidden;
      toggle.setAttribute("aria-expanded", String(!editor.hidden));
      this.draw();
      if (!editor.hidden) attribute.focus();
    };
    this.#form.oninput = () => {
      render(byId("condition-fault"));
      this.draw();
    };
    this.#form.onsubmit = (event) => {
      event.preventDefault();
      this.#addTyped();
    };
    this.#json.oninput = () => {
      clearTimeout(this.#timer);
      this.#timer = setTimeout(() => this.#readJson(), TYPING_PAUSE);
    };
  }

  draw() {
    const { filter } = this.#choices();
    const conditions = conditionsOf(filter);
    const chip = (condition) => {
      const words = inWords(condition);
      const rest = conditions.filter((other) => other !== condition);
      const attributes = {
        key: words,
        type: "button",
        "aria-label": `Remove the condition ${words}`,
        onclick: () => this.#change({ filter: filterOf(rest) }),
      };
      return h("button.condition", attributes, h("span", null, words), icon("close"));
    };
    render(byId("conditions"), conditions.map(chip));
    render(byId("unmatched"), unmatchedNotices(filter));
    if (JSON.stringify(filter) !== this.#written) {
      this.#written = JSON.stringify(filter);
      this.#json.value = conditions.length ? this.#written : "";
      this.#showJsonFault(null);
    }
    if (byId("filter-editor").hidden) return;
    this.#offerAttributes();
    render(byId("values"), this.#offeredValues());
  }

  #offerAttributes() {
    const { attribute } = this.#form.elements;
    const isFirst = attribute.length === 0;
    const names = [...new Set([...attributeNames(), ...(capabilities.answer?.attributes ?? [])])];
    render(
      attribute,
      names.map((value) => h("option", { key: value, value }, value)),
    );
    if (isFirst) attribute.value = likeliestToFilterOn();
  }

  /** The commonest of those that contain what is typed. */
  #offeredValues() {
    const { attribute, operator, operand } = this.#form.elements;
    const facets = attribute.value && !isBound(operator.value) && facetsOf(attribute.value);
    if (!facets) return null;
    const typed = operand.value.trim().toLowerCase();
    const matches = facets.values.filter(({ value }) =>
      String(value).toLowerCase().includes(typed),
    );
    const choice = ({ value, items }) =>
      h(
        "button.value",
        { key: JSON.stringify(value), type: "button", onclick: () => this.#add(value) },
        h("span", null, String(value)),
        " ",
        h("small", null, count(items)),
      );
    const remark = !matches.length
      ? typed && `No ${facets.complete ? "" : "common "}value of ${attribute.value} contains that.`
      : (matches.length > OFFERED_VALUES || !facets.complete) && "Type to find others.";
    return [matches.slice(0, OFFERED_VALUES).map(choice), remark && h("p.muted", null, remark)];
  }

  #addTyped() {
    const { attribute, operator, operand } = this.#form.elements;
    const stored = facetsOf(attribute.value)?.values.map(({ value }) => value) ?? [];
    const known = [...stored, ...valuesOf(attribute.value)];
    const value = operandFrom(operand.value.trim(), operator.value, known);
    if (isBound(operator.value) && !isComparable(value))
      render(byId("condition-fault"), notice(boundNeedsNumber(operator.value)));
    else this.#add(value);
  }

  #add(value) {
    const { attribute, operator, operand } = this.#form.elements;
    const added = { name: attribute.value, operator: operator.value, operand: value };
    operand.value = "";
    this.#change({ filter: filterOf(withCondition(conditionsOf(this.#choices().filter), added)) });
  }

  #readJson() {
    const filter = filterIn(this.#json.value.trim() || "{}");
    this.#showJsonFault(!filter && NOT_A_FILTER);
    if (!filter) return;
    this.#written = JSON.stringify(filter);
    this.#change({ filter }, 1);
  }

  #showJsonFault(fault) {
    this.#json.setAttribute("aria-invalid", String(Boolean(fault)));
    render(byId("filter-fault"), fault && notice(fault));
  }
}
