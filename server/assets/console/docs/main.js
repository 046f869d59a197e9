// Starts Swagger UI with the console's keys, and with examples from the served catalogue.

import { Problem, call } from "../common/api.js";
import { adminKey, apiKey } from "../common/keys.js";
import { adaptExamples } from "./examples.js";

const PATIENCE_MILLISECONDS = 5000;
const WARNING = "**What you execute here goes to this server, and admin routes really act.**";

/**
 * Nothing if the server is not ready, or wants a key that the console lacks.
 * @param {string} path
 */
async function ask(path) {
  try {
    const key = adminKey.value ?? apiKey.value;
    return await call(`../${path}`, { key, patience: PATIENCE_MILLISECONDS });
  } catch (problem) {
    if (!(problem instanceof Problem)) throw problem;
  }
}

const dark = matchMedia("(prefers-color-scheme: dark)");
const followScheme = () => document.documentElement.classList.toggle("dark-mode", dark.matches);
dark.onchange = followScheme;
followScheme();

const [spec, ready, found, listed, report] = await Promise.all([
  call("../openapi.json"),
  ask("readyz"),
  ask("v1/search?limit=1"),
  adminKey.value && ask("v1/users?limit=1"),
  adminKey.value && ask("v1/admin/placements?days=1"),
]);
adaptExamples(spec, {
  item: found?.items[0],
  user: listed?.users[0],
  generation: ready?.generation,
  placement: report?.saved[0],
});
spec.info.description += `\n\n${WARNING}`;
spec.servers = [{ url: new URL("..", location.href).href.replace(/\/$/, "") }];

const ui = globalThis.SwaggerUIBundle({
  spec,
  dom_id: "#swagger-ui",
  deepLinking: true,
  validatorUrl: null,
  onComplete() {
    if (adminKey.value) ui.preauthorizeApiKey("admin_key", adminKey.value);
    else if (apiKey.value) ui.preauthorizeApiKey("api_key", apiKey.value);
  },
});
