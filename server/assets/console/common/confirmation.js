// The dialog that asks before anything on the server is changed.

import { Problem } from "./api.js";
import { byId, h, render } from "./dom.js";
import { button, notice } from "./parts.js";
import { reworded } from "./wording.js";

const BUSY = "Waiting for the server. It has been sent, so it is too late to cancel.";

let openings = 0;

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {string} text
 * @property {any} [fields]
 * @property {string} verb
 * @property {string} [dismissal]
 * @property {boolean} [destroys] Whether it cannot be undone.
 * @property {import("./wording.js").Rewording[]} [rewordings]
 */

/**
 * If the server refuses, the dialog says why.
 * @param {Question} question
 * @param {(values: any) => any} act It gets the values of the `fields`.
 */
export function confirmThen(question, act) {
  const { title, text, fields, verb, dismissal = "Cancel", destroys, rewordings } = question;
  const dialog = /** @type {HTMLDialogElement} */ (byId("confirmation"));
  const opening = ++openings;
  let isBusy = false;

  async function onsubmit(event) {
    event.preventDefault();
    if (isBusy) return;
    isBusy = true;
    draw(null);
    try {
      await act(new FormData(event.target));
      if (opening === openings) dialog.close();
    } catch (problem) {
      if (!(problem instanceof Problem)) throw problem;
      isBusy = false;
      if (opening !== openings) return;
      draw(problem);
      // Some browsers close it at a second Escape, whatever it says.
      if (!dialog.open) dialog.showModal();
    }
  }

  function draw(problem) {
    const state = { "aria-disabled": String(isBusy), "data-tone": destroys && "bad" };
    dialog.setAttribute("closedby", isBusy ? "none" : "closerequest");
    render(
      dialog,
      h(
        "form",
        { key: opening, onsubmit },
        h("h2", { id: "confirmation-title" }, title),
        h("p", { id: "confirmation-text" }, text),
        fields,
        problem && notice(reworded(problem.message, rewordings)),
        isBusy && h("p.muted", { role: "status" }, BUSY),
        h(
          "footer",
          null,
          button(dismissal, () => dialog.close(), { disabled: isBusy }),
          h("button.button.primary", state, verb),
        ),
      ),
    );
  }

  dialog.oncancel = () => !isBusy;
  draw(null);
  dialog.showModal();
}
