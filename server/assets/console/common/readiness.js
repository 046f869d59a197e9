// Whether the server can recommend, and if not, why. It takes no key.

import { call } from "./api.js";
import { byId, h, render } from "./dom.js";
import { clock } from "./format.js";
import { gate, notice, prose } from "./parts.js";
import { Query } from "./query.js";
import { progressBar, stageList } from "./stages.js";

const FIRST_STEPS = "nextup import items products.csv\nnextup import events orders.csv";

/** With the pause between two questions, this is how long a frozen server goes unnoticed. */
const PATIENCE_MILLISECONDS = 5000;

let answeredAt = null;

export const readinessChanges = new EventTarget();

export const readiness = new Query({
  ask: (signal) => call("readyz", { signal, patience: PATIENCE_MILLISECONDS }),
  pause: () => (readiness.problem ? 1000 : 3000),
  changed() {
    tellSilence();
    const [tone, text] = summary();
    render(
      byId("readiness"),
      h("span.lamp", { "data-tone": tone }),
      h("span.lamp-text", null, text),
    );
    readinessChanges.dispatchEvent(new Event("change"));
  },
});

export const followReadiness = () => readiness.refresh();

function tellSilence() {
  const isSilent = readiness.problem?.status === 0;
  if (!isSilent) answeredAt = Date.now();
  const text = answeredAt
    ? `The server has not answered since ${clock(answeredAt)}. What you see is from before then.`
    : "The server does not answer.";
  render(byId("silence"), isSilent && notice(text));
  document.body.toggleAttribute("data-silent", isSilent);
}

function summary() {
  const { answer, problem } = readiness;
  if (!problem) return ["good", `Serving generation ${answer.generation}`];
  if (problem.status === 0) return ["bad", "Not answering"];
  if (problem.members.code !== "not_ready") return ["bad", "Unavailable"];
  return ["warning", problem.members.stage ? "Building the first index" : "Not ready"];
}

/** What to show in place of the playground, if anything. An outage leaves one that was in use. */
export function readinessGate() {
  const { answer, problem } = readiness;
  if (!problem || (answer && problem.members.code !== "not_ready")) return null;
  const { stage, progress } = problem.members;
  if (stage) {
    return gate(
      "Building the first index",
      h("p", null, "The playground opens by itself when this is done."),
      progressBar({ stage, progress }),
      stageList({ stage }),
    );
  }
  if (problem.message.includes("catalogue is empty")) {
    return gate(
      "The catalogue is empty",
      h(
        "p",
        null,
        prose(
          "Import your items with this server's `--data-dir`, or send them to `PUT /v1/items`.",
        ),
      ),
      h("pre.code", null, FIRST_STEPS),
      h(
        "p",
        null,
        prose(
          "The first index then builds by itself. To look around with sample films, run `nextup demo`.",
        ),
      ),
    );
  }
  return gate(
    "Not ready to recommend",
    notice(problem.message, "warning"),
    h(
      "p",
      null,
      h("a", { href: "#operations" }, "Operations"),
      " has the jobs and the generations.",
    ),
  );
}
