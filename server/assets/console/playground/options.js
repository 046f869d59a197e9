// The controls for the strategy, the description, the diversity and the comparison.

import { capabilities } from "../common/capabilities.js";
import { byId, h, inputById, render, showValue } from "../common/dom.js";
import { strategiesOnOffer, strategyOf } from "../common/strategies.js";

const TYPING_PAUSE = 300;
const SLIDING_PAUSE = 100;

/** @param {import("./choices.js").Change} change */
export function setUpOptions(change) {
  const [text, diversity, compare] = ["text", "diversity", "compare"].map(inputById);
  text.oninput = () => change({ text: text.value }, TYPING_PAUSE);
  diversity.oninput = () => change({ diversity: diversity.valueAsNumber }, SLIDING_PAUSE);
  compare.onchange = () => change({ compared: compare.checked ? ["", ""] : null });
  byId("strategy").onchange = ({ target }) =>
    change({ strategy: /** @type {HTMLInputElement} */ (target).value });
}

/** @param {import("./choices.js").Choices} choices */
export function drawOptions(choices) {
  const { has } = capabilities.answer ?? {};
  const {
    value: chosen,
    name: chosenName,
    about,
    request,
    takesText,
  } = strategyOf(choices.strategy);
  const segment = ({ value, name }) =>
    h("label", { key: value }, h("input", { type: "radio", name: "strategy", value }), name);
  render(byId("strategy"), strategiesOnOffer(has, chosen).map(segment));
  check(byId("strategy").querySelector(`[value="${chosen}"]`));
  const [field, value] = Object.entries(request)[0] ?? ["strategy", "auto"];
  render(byId("about"), about, " ", h("code", null, `"${field}": ${JSON.stringify(value)}`));

  const text = inputById("text");
  // One that came with the address stays open to be emptied.
  const isUnread = chosen === "model" && has?.text === false && !choices.text;
  text.disabled = !takesText || isUnread;
  text.placeholder = isUnread
    ? "This model reads no description"
    : takesText
      ? "Describe what you want"
      : `${chosenName} reads no description`;
  showValue(text, takesText ? choices.text : "");
  inputById("diversity").valueAsNumber = choices.diversity;
  byId("diversity-value").textContent = choices.diversity.toFixed(2);
  inputById("compare").checked = Boolean(choices.compared);
}

/** On a phone the strategies scroll sideways, and the chosen one must be in view. */
function check(radio) {
  radio.checked = true;
  const [strip, { offsetLeft, offsetWidth }] = [byId("strategy"), radio.parentElement];
  if (strip.dataset.shown === `${radio.value} ${offsetLeft}`) return;
  strip.dataset.shown = `${radio.value} ${offsetLeft}`;
  strip.scrollLeft = offsetLeft - (strip.clientWidth - offsetWidth) / 2;
}
