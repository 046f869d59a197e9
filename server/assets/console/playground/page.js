// The playground: keeps the choices in the address, and has each part follow them.

import { addressOf, record } from "../common/address.js";
import { lacksApiKey } from "../common/api.js";
import { shownFields } from "../common/attributes.js";
import { capabilityChanges } from "../common/capabilities.js";
import { byId, render } from "../common/dom.js";
import { facets } from "../common/facets.js";
import { items } from "../common/items.js";
import { adminKey, apiKey } from "../common/keys.js";
import { keyGate } from "../common/parts.js";
import { readiness, readinessChanges, readinessGate } from "../common/readiness.js";
import { users } from "../common/users.js";
import { Catalogue } from "./catalogue.js";
import { choicesIn, paramsOf } from "./choices.js";
import { FilterEditor } from "./filter-editor.js";
import { History } from "./history.js";
import { drawOptions, setUpOptions } from "./options.js";
import { setUpPeek } from "./peek.js";
import { Results } from "./results.js";
import { StoredUser } from "./stored-user.js";

const KEY_HELP = "This server recommends only with a key: its `NEXTUP_API_KEY`, or the admin key.";

/** Gives the function that hears whether the page is shown, and what the address holds. */
export function setUpPlayground() {
  let choices = choicesIn(new URLSearchParams());
  /** What changed last. Further small steps of the same control are one step for Back. */
  let lastChanged = null;
  let isShown = false;
  /** The generation that the page was loaded from, and the fields that it asked for. */
  let [generation, fields] = [null, null];
  let wantsFocus = false;

  const current = () => choices;
  const history = new History(current, change);
  const storedUser = new StoredUser(current, change, draw);
  const filters = new FilterEditor(current, change);
  const results = new Results(current, change, history, storedUser);
  // Recommendations wait for a search, which tells what attributes there are to ask for.
  const catalogue = new Catalogue(history, () => {
    followServer();
    if (isShown && fields !== JSON.stringify(shownFields())) {
      fields = JSON.stringify(shownFields());
      results.refresh();
    }
    draw();
  });

  /** @type {import("./choices.js").Change} */
  function change(changed, pause = 0) {
    const names = String(Object.keys(changed));
    const startsComparing = changed.compared && !choices.compared;
    choices = { ...choices, ...changed };
    record(addressOf("playground", paramsOf(choices)), pause > 0 && names === lastChanged);
    lastChanged = names;
    if (startsComparing) results.listGenerations();
    results.refresh(pause);
    draw();
  }

  function draw() {
    if (!isShown || byId("workspace").hidden) return;
    catalogue.draw();
    storedUser.draw();
    history.draw(storedUser.invitation());
    drawOptions(choices);
    filters.draw();
    results.draw();
  }

  function followServer() {
    const given = () => (wantsFocus = true);
    const gate =
      readinessGate() ??
      (lacksApiKey() && keyGate({ key: apiKey, label: "API key", help: KEY_HELP, given }));
    if (gate) catalogue.query.reset();
    const serving = gate || readiness.problem ? null : (readiness.answer?.generation ?? null);
    if (serving === null || !isShown) {
      generation = null;
    } else if (serving !== generation) {
      [generation, fields] = [serving, null];
      catalogue.query.refresh();
      results.listGenerations();
    }
    render(byId("playground-gate"), gate);
    byId("workspace").hidden = !(catalogue.query.answer || catalogue.query.problem);
    if (wantsFocus && (gate || !byId("workspace").hidden)) {
      wantsFocus = false;
      byId("playground").querySelector("input").focus();
    }
  }

  setUpOptions(change);
  setUpPeek();
  byId("workspace").addEventListener("click", ignoreSecondClick, { capture: true });
  for (const source of [readinessChanges, apiKey, adminKey])
    source.addEventListener("change", followServer);
  for (const source of [capabilityChanges, adminKey, items, users, facets])
    source.addEventListener("change", draw);

  return (shown, params) => {
    isShown = shown;
    if (shown) [choices, lastChanged] = [choicesIn(params), null];
    followServer();
    if (!shown) return results.stop();
    results.listGenerations();
    if (fields) results.refresh();
    draw();
  };
}

/**
 * By the second half of a double click, another item may have moved under the pointer.
 * @param {MouseEvent} event
 */
function ignoreSecondClick(event) {
  if (event.detail > 1 && /** @type {Element} */ (event.target).closest("button"))
    event.stopPropagation();
}
