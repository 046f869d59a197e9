// What the served generation can go on, and whether its data is the demo's.

import { callApi, lacksApiKey } from "./api.js";
import { byId } from "./dom.js";
import { adminKey, apiKey } from "./keys.js";
import { Query } from "./query.js";
import { readiness, readinessChanges } from "./readiness.js";

export const capabilityChanges = new EventTarget();

export const capabilities = new Query({
  ask: (signal) => callApi("v1/capabilities", { signal }),
  changed() {
    byId("simulated").hidden = !capabilities.answer?.simulated;
    capabilityChanges.dispatchEvent(new Event("change"));
  },
});

/** It asks whenever the server has been found ready. */
export function followCapabilities() {
  const ask = () => {
    const canAsk = readiness.answer && !readiness.problem && !lacksApiKey();
    if (canAsk && !capabilities.isPending) capabilities.refresh();
  };
  for (const source of [readinessChanges, apiKey, adminKey]) source.addEventListener("change", ask);
}
