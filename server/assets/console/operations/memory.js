// Memory over time, by consumer, against the budget.

import { callAdmin } from "../common/api.js";
import { h } from "../common/dom.js";
import { bytes, clock, percent } from "../common/format.js";
import { empty, heading } from "../common/parts.js";
import { memoryChart } from "./memory-chart.js";

const KEPT_MILLISECONDS = 30 * 60_000;
/** Two samples that are further apart than so many intervals have a gap between them. */
const LONGEST_STEP = 2.5;
const MEASURED = [
  { name: "Server", of: (sample) => sample.server_bytes ?? 0 },
  { name: "Worker", of: (sample) => sample.worker_bytes ?? 0 },
];
// A reservation is a part of the server's share that need not be in use, so these are not stacked.
const RESERVED = [
  { name: "Model", of: (sample) => sample.reserved_bytes.model ?? 0 },
  { name: "Requests", of: (sample) => sample.reserved_bytes.request ?? 0 },
  { name: "Connections", of: (sample) => sample.reserved_bytes.connection ?? 0 },
];
const GPU = [{ name: "GPU", of: (sample) => sample.gpu_bytes ?? 0 }];

/** The time under the pointer, whose figures the legend gives in place of the latest. */
let pointedAt = null;

/** Adds the samples that are new since the `earlier` answer. */
export async function fetchMemory(earlier, signal) {
  const since = earlier?.samples.at(-1)?.time;
  const answer = await callAdmin(since ? `memory?${new URLSearchParams({ since })}` : "memory", {
    signal,
  });
  const added = answer.samples.map((sample) => ({ ...sample, at: Date.parse(sample.time) }));
  const samples = [...(earlier?.samples ?? []), ...added];
  return {
    ...answer,
    samples: samples.filter(({ at }) => at >= samples.at(-1).at - KEPT_MILLISECONDS),
  };
}

export function memorySection({ samples, budget_bytes: budget, every_seconds: every }, redraw) {
  if (samples.length < 2) return [heading("Memory"), empty("Taking the first measurements…")];
  const marked = pointedAt === null ? null : samples.find(({ at }) => at >= pointedAt);
  const sample = marked ?? samples.at(-1);
  const used = MEASURED.reduce((sum, { of }) => sum + of(sample), 0);
  const point = (time) => {
    pointedAt = time;
    redraw();
  };
  const entry = ({ name, of }) =>
    h("div", { "data-series": name }, h("dt", null, name), h("dd", null, bytes(of(sample))));
  const legend = (title, style, series) =>
    h(
      "div.legend",
      { "data-style": style },
      h("h3", null, title),
      h("dl", null, series.map(entry)),
    );
  const part = ({ name, of }) =>
    h("span", { "data-series": name, css: { width: percent(of(sample) / budget, 2) } });
  const runs = splitAtGaps(samples, LONGEST_STEP * every * 1000);
  const hasGpu = samples.some((each) => each.gpu_bytes != null);
  return [
    heading(
      "Memory",
      `${percent(used / budget, 1)} of ${bytes(budget)} ${marked ? `at ${clock(marked.at)}` : "in use"}`,
    ),
    h("div.track.meter", { "aria-hidden": "true" }, MEASURED.map(part)),
    memoryChart({ name: "Memory", runs, areas: MEASURED, lines: RESERVED, budget, marked, point }),
    hasGpu && h("h3.fine-print", null, "On the GPU, of the server"),
    hasGpu && memoryChart({ name: "GPU memory", runs, areas: GPU, lines: [], marked, point }),
    h(
      "div.legends",
      null,
      legend("Measured", "area", hasGpu ? [...MEASURED, ...GPU] : MEASURED),
      legend("Reserved in the server", "line", RESERVED),
    ),
  ];
}

function splitAtGaps(samples, longest) {
  const runs = [];
  for (const [at, sample] of samples.entries()) {
    if (at === 0 || sample.at - samples[at - 1].at > longest) runs.push([]);
    runs.at(-1).push(sample);
  }
  return runs;
}
