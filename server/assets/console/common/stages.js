// How far a job has come.

import { h } from "./dom.js";
import { capitalized, duration, percent } from "./format.js";

const WORK = {
  prepare: "Fetching and checking the model",
  snapshot: "Copying the catalogue",
  encode: "Encoding the items",
  pictures: "Fetching and encoding the pictures",
  graph: "Building the search graph",
  behavior: "Summing up the events",
  train: "Training the sequence model",
  sequence: "Indexing the sequence model's items",
  tune: "Tuning the blend",
  refit: "Bringing the sequence model up to the latest events",
  check: "Checking recall and quality",
  publish: "Publishing the generation",
  clean: "Cleaning up",
};

/** Not every job has these, so they are listed once it has come to them. */
const OPTIONAL = ["pictures", "train", "sequence", "refit"];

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
export function stageList({ stage, status = "running", ...job }) {
  const { kind, error, stage_seconds: seconds = {} } = /** @type {Record<string, any>} */ (job);
  const isPlanned = (name) =>
    !OPTIONAL.includes(name) || (kind === "train" && ["train", "sequence"].includes(name));
  const stages = Object.keys(WORK).filter(
    (name) => isPlanned(name) || name === stage || name in seconds,
  );
  // A generation that fails its check is still published, and only not activated.
  const failed = error?.code === "quality_check" && "check";
  const reached = stages.indexOf(stage) + (status === "succeeded" || failed ? 1 : 0);
  const step = (name, at) => {
    const isCurrent = at === reached && name === stage;
    const state = name === failed ? "failed" : at < reached ? "done" : isCurrent ? status : "ahead";
    return h(
      "li",
      { "data-state": state, "aria-current": state === "running" && "step", title: WORK[name] },
      capitalized(name),
      name in seconds && h("small", null, duration(seconds[name])),
    );
  };
  return stage in WORK && h("ol.stages", { "aria-label": "Stages" }, stages.map(step));
}
