// The jobs, with their stages and their results.

import { h } from "../common/dom.js";
import { bytes, capitalized, count, duration } from "../common/format.js";
import { icon } from "../common/icons.js";
import { badge, button, empty, factList, heading, notice, timeAgo } from "../common/parts.js";
import { progressBar, stageList } from "../common/stages.js";
import { reworded } from "../common/wording.js";
import { cancelJob } from "./actions.js";
import { evaluationView } from "./evaluation.js";
import { failedCheckView } from "./quality-check.js";
import { trainingView } from "./training.js";
import { unencodedView } from "./unencoded.js";

const TONES = { running: "accent", succeeded: "good", failed: "bad" };
const KINDS = { reindex: "Re-index", evaluate: "Evaluation", train: "Training" };

/** The jobs that start out open. A newer one does not close what is being read. */
const opened = new Set();

export const isUnderWay = ({ status }) => status === "queued" || status === "running";

/**
 * @param {{ jobs: any[], next_cursor: string | null }} page
 * @param {{ generations?: any[], pager: import("../common/pager.js").Pager, refresh: () => void }} context
 */
export function jobsSection({ jobs, next_cursor: older }, { generations, pager, refresh }) {
  // `open` is set only when it changes, so a poll leaves what the user has opened or closed.
  const row = (job, at) => {
    const cancel = button("Cancel", () => cancelJob(job, refresh), {
      "aria-label": `Cancel job ${job.id}`,
    });
    const open = (at === 0 && !pager.cursor) || isUnderWay(job) || opened.has(job.id);
    if (open && (job.kind !== "reindex" || job.error)) opened.add(job.id);
    return h(
      "li",
      { key: job.id },
      h("details", { open }, summary(job), details(job, generations, refresh)),
      isUnderWay(job) && cancel,
    );
  };
  return [
    heading("Jobs"),
    jobs.length ? h("ul.jobs", null, jobs.map(row)) : empty("No job has run yet."),
    pager.view("jobs", older),
  ];
}

function summary(job) {
  const kind = job.automatic ? `Automatic ${KINDS[job.kind].toLowerCase()}` : KINDS[job.kind];
  return h(
    "summary",
    null,
    icon("chevron"),
    h("strong", null, `Job ${job.id}`),
    badge(capitalized(job.status), TONES[job.status]),
    h("span.job-kind", null, [kind, job.label].filter(Boolean).join(" · ")),
    !isUnderWay(job) && timeAgo(job.finished_at ?? job.created_at),
  );
}

function details(job, generations, refresh) {
  const { started_at: start, finished_at: end, error } = job;
  const about = (seconds) => seconds != null && `about ${duration(seconds)}`;
  const isHeldBack = error?.code === "quality_check";
  return h(
    "div.job",
    null,
    isUnderWay(job) && progressBar(job),
    stageList(job),
    job.training && trainingView(job),
    job.evaluation && evaluationView(job.evaluation),
    isHeldBack
      ? failedCheckView(job, generations, refresh)
      : error && notice(reworded(error.detail)),
    factList([
      ["Time left", about(job.eta_seconds)],
      ["Left in this stage", job.eta_seconds == null && about(job.stage_eta_seconds)],
      ["Took", start && end && duration((Date.parse(end) - Date.parse(start)) / 1000)],
      ["Encoded", job.kind === "reindex" && start && count(job.items_encoded)],
      ["Reused", job.kind === "reindex" && start && count(job.items_reused)],
      ["Pictures encoded", job.pictures && count(job.pictures.items_encoded)],
      ["Pictures reused", job.pictures && count(job.pictures.items_reused)],
      ["Peak memory", job.peak_memory_bytes && bytes(job.peak_memory_bytes)],
      ["Peak on the GPU", job.peak_gpu_bytes && bytes(job.peak_gpu_bytes)],
      ["Crashes", job.crashes],
    ]),
    unencodedView(job, "without a vector"),
    job.pictures && unencodedView(job.pictures, "whose picture could not be used"),
    job.waits_for_store && notice("The job is waiting for the object store.", "warning"),
    job.warnings.map((warning) => notice(reworded(warning), "warning")),
  );
}
