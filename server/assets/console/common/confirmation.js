// The dialog that asks before anything on the server is changed.

import { Problem } from "./api.js";
import { byId, h, render } from "./dom.js";
import { button, problemNotice } from "./parts.js";

let openings = 0;

/** `act(values)` gets the values of the `fields`. If the server refuses, the dialog says why. */
export function confirmThen({ title, text, fields = null, verb, dismissal = "Cancel" }, act) {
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
      if (opening === openings) draw(problem);
    }
  }

  function draw(problem) {
    const confirm = h("button.button.primary", { "aria-disabled": String(isBusy) }, verb);
    render(
      dialog,
      h(
        "form",
        { key: opening, onsubmit },
        h("h2", { id: "confirmation-title" }, title),
        h("p", { id: "confirmation-text" }, text),
        fields,
        problemNotice(problem),
        h(
          "footer",
          null,
          button(dismissal, () => dialog.close()),
          confirm,
        ),
      ),
    );
  }

  draw(null);
  dialog.showModal();
}
