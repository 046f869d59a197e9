// Two ways to edit one filter: a condition at a time, or as JSON.

import { attributeNames, valuesOf } from "../common/attributes.js";
import {
  OPERATORS,
  conditionsOf,
  filterOf,
  inWords,
  isObject,
  operandFrom,
  withCondition,
} from "../common/conditions.js";
import { byId, h, render } from "../common/dom.js";
import { icon } from "../common/icons.js";
import { notice } from "../common/parts.js";

const TYPING_PAUSE = 400;

/**
 * @typedef {object} Controls
 * @property {HTMLSelectElement} attribute
 * @property {HTMLSelectElement} operator
 * @property {HTMLInputElement} operand
 */

export class FilterEditor {
  filter = {};
  #form = /** @type {HTMLFormElement & { elements: Controls }} */ (byId("condition"));
  #json = /** @type {HTMLTextAreaElement} */ (byId("filter-json"));
  #changed;
  #timer;

  constructor(changed) {
    this.#changed = changed;
    const [toggle, editor, { attribute, operator }] = [
      byId("filter-toggle"),
      byId("filter-editor"),
      this.#form.elements,
    ];
    render(
      operator,
      [...OPERATORS].map(([value, words]) => h("option", { value }, words)),
    );
    toggle.onclick = () => {
      editor.hidden = !editor.hidden;
      toggle.setAttribute("aria-expanded", String(!editor.hidden));
      if (!editor.hidden) attribute.focus();
    };
    attribute.onchange = () => this.suggest();
    this.#form.onsubmit = (event) => {
      event.preventDefault();
      this.#addCondition();
    };
    this.#json.oninput = () => {
      clearTimeout(this.#timer);
      this.#timer = setTimeout(() => this.#readJson(), TYPING_PAUSE);
    };
  }

  /** Offers the attributes and values that searches have shown. */
  suggest() {
    const { attribute } = this.#form.elements;
    const option = (value) => h("option", { key: value, value }, value);
    const [isFirst, names] = [attribute.length === 0, attributeNames()];
    render(attribute, names.map(option));
    // An attribute with few values, such as a category, is the likeliest to be filtered on.
    const variety = (name) =>
      valuesOf(name).length > 1 ? valuesOf(name).length : Number.MAX_SAFE_INTEGER;
    if (isFirst) attribute.value = names.toSorted((a, b) => variety(a) - variety(b))[0];
    const values = valuesOf(attribute.value).map(String);
    render(
      byId("operands"),
      values.sort(new Intl.Collator("en", { numeric: true }).compare).map(option),
    );
  }

  #addCondition() {
    const { attribute, operator, operand } = this.#form.elements;
    const added = {
      name: attribute.value,
      operator: operator.value,
      operand: operandFrom(operand.value.trim(), operator.value, valuesOf(attribute.value)),
    };
    operand.value = "";
    this.#setConditions(withCondition(conditionsOf(this.filter), added));
  }

  #setConditions(conditions) {
    const filter = filterOf(conditions);
    this.#json.value = conditions.length ? JSON.stringify(filter) : "";
    this.#set(filter);
  }

  #readJson() {
    let filter;
    try {
      filter = JSON.parse(this.#json.value.trim() || "{}");
    } catch (error) {
      return this.#showFault(
        `This is not JSON yet, so the last filter still applies. ${error.message}`,
      );
    }
    if (isObject(filter)) this.#set(filter);
    else this.#showFault('A filter is an object, such as `{"brand": "Acme"}`.');
  }

  #showFault(fault) {
    this.#json.setAttribute("aria-invalid", String(Boolean(fault)));
    render(byId("filter-fault"), fault && notice(fault));
  }

  #set(filter) {
    this.filter = filter;
    const conditions = conditionsOf(filter);
    const chip = (condition) => {
      const words = inWords(condition);
      const onclick = () => this.#setConditions(conditions.filter((other) => other !== condition));
      const attributes = {
        key: words,
        type: "button",
        "aria-label": `Remove the condition ${words}`,
        onclick,
      };
      return h("button.condition", attributes, h("span", null, words), icon("close"));
    };
    render(byId("conditions"), conditions.map(chip));
    this.#showFault(null);
    this.#changed();
  }
}
