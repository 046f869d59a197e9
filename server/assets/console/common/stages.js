// How far a job has come.

import { h } from "./dom.js";
import { capitalized, duration, percent } from "./format.js";

const WORK = {
  prepare: "Fetching and checking the model",
  snapshot: "Copying the catalogue",
  encode: "Encoding the items",
  graph: "Building the search graph",
  behavior: "Summing up the events",
  tune: "Tuning the blend",
  check: "Checking recall and quality",
  publish: "Publishing the generation",
  clean: "Cleaning up",
};

export function progressBar({ stage, progress, status = "running" }) {
  const work = status === "queued" ? "Waiting for a worker" : (WORK[stage] ?? capitalized(stage));
  const bar = {
    role: "progressbar",
    "aria-label": "Progress",
    "aria-valuenow": Math.floor(progress * 100),
  };
  return h(
    "div.progress",
    null,
    h("p", null, work, h("strong", null, `${bar["aria-valuenow"]}%`)),
    h("div.track", bar, h("span", { css: { width: percent(progress, 1) } })),
  );
}

/** Nothing for a job that evaluates, which has one stage. */
export function stageList({ stage, status = "running", stage_seconds: seconds = {} }) {
  const stages = Object.keys(WORK);
  const reached = status === "succeeded" ? stages.length : stages.indexOf(stage);
  const step = (name, at) => {
    const state = at < reached ? "done" : at === reached ? status : "ahead";
    return h(
      "li",
      { "data-state": state, "aria-current": state === "running" && "step", title: WORK[name] },
      capitalized(name),
      name in seconds && h("small", null, duration(seconds[name])),
    );
  };
  return stage in WORK && h("ol.stages", { "aria-label": "Stages" }, stages.map(step));
}
