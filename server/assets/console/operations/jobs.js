// The latest jobs, with their stages.

import { h } from "../common/dom.js";
import { bytes, capitalized, count, duration } from "../common/format.js";
import { icon } from "../common/icons.js";
import { badge, button, empty, heading, notice, timeAgo } from "../common/parts.js";
import { progressBar, stageList } from "../common/stages.js";
import { cancelJob } from "./actions.js";

const TONES = { running: "accent", succeeded: "good", failed: "bad" };

export const isUnderWay = ({ status }) => status === "queued" || status === "running";

export function jobsSection({ jobs, next_cursor: older }, refresh) {
  // `open` is set only when it changes, so a poll leaves what the user has opened or closed.
  const row = (job, at) => {
    const cancel = button("Cancel", () => cancelJob(job, refresh), {
      "aria-label": `Cancel job ${job.id}`,
    });
    return h(
      "li",
      { key: job.id },
      h("details", { open: at === 0 || isUnderWay(job) }, summary(job), details(job)),
      isUnderWay(job) && cancel,
    );
  };
  return [
    heading("Jobs", older && `The latest ${jobs.length}`),
    jobs.length ? h("ul.jobs", null, jobs.map(row)) : empty("No job has run yet."),
  ];
}

function summary(job) {
  const kind =
    job.kind === "evaluate" ? "Evaluation" : job.automatic ? "Automatic re-index" : "Re-index";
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

function details(job) {
  const { started_at: start, finished_at: end, eta_seconds: left } = job;
  const facts = [
    ["Time left", job.status === "running" && left != null && `about ${duration(left)}`],
    ["Took", start && end && duration((Date.parse(end) - Date.parse(start)) / 1000)],
    ["Encoded", job.kind === "reindex" && start && count(job.items_encoded)],
    ["Reused", job.kind === "reindex" && start && count(job.items_reused)],
    ["Without a vector", job.items_without_vector && count(job.items_without_vector)],
    ["Peak memory", job.peak_memory_bytes && bytes(job.peak_memory_bytes)],
    ["Crashes", job.crashes],
  ];
  const fact = ([name, value]) =>
    h("div", { key: name }, h("dt", null, name), h("dd", null, value));
  return h(
    "div.job",
    null,
    isUnderWay(job) && progressBar(job),
    stageList(job),
    h("dl.job-facts", null, facts.filter(([, value]) => value).map(fact)),
    job.error && notice(job.error.detail),
    job.waits_for_store && notice("The job is waiting for the object store.", "warning"),
    job.warnings.map((warning) => notice(warning, "warning")),
  );
}
