// The playground: joins the catalogue, the history and the options into a request.

import { apiNeedsKey } from "../common/api.js";
import { shownFields } from "../common/attributes.js";
import { byId, inputById, render } from "../common/dom.js";
import { adminKey, apiKey } from "../common/keys.js";
import { keyGate } from "../common/parts.js";
import { readiness, readinessChanges, readinessGate } from "../common/readiness.js";
import { Catalogue } from "./catalogue.js";
import { FilterEditor } from "./filter-editor.js";
import { History } from "./history.js";
import { Results } from "./results.js";

const LIMIT = 12;
const TYPING_PAUSE = 300;
const SLIDING_PAUSE = 100;
const KEY_HELP = "This server recommends only with a key: its `NEXTUP_API_KEY`, or the admin key.";

/** Gives the function that hears whether the page is shown. */
export function setUpPlayground() {
  const history = new History(() => {
    catalogue.draw();
    results.refresh();
  });
  const filters = new FilterEditor(() => results.refresh());
  const results = new Results(history, () => request(history, filters.filter));
  let isShown = false;
  /** The generation that the page was loaded from, and the fields that it asked for. */
  let [generation, fields] = [null, null];
  let wantsFocus = false;

  // Recommendations wait for a search, which tells what attributes there are to ask for.
  const catalogue = new Catalogue(history, () => {
    filters.suggest();
    update();
    if (fields === JSON.stringify(shownFields())) return;
    fields = JSON.stringify(shownFields());
    results.refresh();
  });

  function update() {
    const lacksKey = apiNeedsKey && !apiKey.value && !adminKey.value;
    const given = () => (wantsFocus = true);
    const gate =
      readinessGate() ??
      (lacksKey && keyGate({ key: apiKey, label: "API key", help: KEY_HELP, given }));
    if (gate) catalogue.query.reset();
    const serving = gate || readiness.problem ? null : (readiness.answer?.generation ?? null);
    if (serving === null) {
      generation = null;
    } else if (isShown && serving !== generation) {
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

  byId("text").oninput = () => results.refresh(TYPING_PAUSE);
  byId("strategy").onchange = byId("only-seen").onchange = () => results.refresh();
  byId("compare").onchange = () => results.compare(inputById("compare").checked);
  byId("diversity").oninput = () => {
    byId("diversity-value").textContent = inputById("diversity").valueAsNumber.toFixed(2);
    results.refresh(SLIDING_PAUSE);
  };
  for (const source of [readinessChanges, apiKey, adminKey])
    source.addEventListener("change", update);

  return (shown) => {
    isShown = shown;
    if (shown) results.listGenerations();
    update();
  };
}

/** What is at its default is left out, so that the curl line stays short. */
function request(history, filter) {
  const [events, text] = [history.events(), inputById("text").value.trim()];
  const [strategy, diversity] = [
    /** @type {HTMLInputElement} */ (byId("strategy").querySelector(":checked")).value,
    inputById("diversity").valueAsNumber,
  ];
  return {
    ...(events.length > 0 && { history: events }),
    ...(text && { text }),
    ...(strategy !== "auto" && { strategy }),
    ...(inputById("only-seen").checked && { only_seen: true }),
    ...(Object.keys(filter).length > 0 && { filter }),
    ...(diversity > 0 && { diversity }),
    limit: LIMIT,
    fields: shownFields(),
    explain: true,
    placement: "console",
  };
}
