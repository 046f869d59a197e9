// A chart of bytes over time, with a gap wherever the server took no samples.

import { chart, endsAndMiddle, rule } from "../common/chart.js";
import { h } from "../common/dom.js";
import { bytes, clock } from "../common/format.js";

/** A budget more than so many times the peak would flatten the chart, and is only named. */
const FARTHEST_BUDGET = 8;

/**
 * `areas` are stacked and `lines` are not. `runs` are the samples, split at each gap.
 * `point(time)` hears where the pointer is, or null.
 */
export function memoryChart({ name, runs, areas, lines, budget = undefined, marked, point }) {
  const samples = runs.flat();
  const stacked = (height) => (sample) =>
    areas.slice(0, height).reduce((sum, { of }) => sum + of(sample), 0);
  const peakOf = (of) => Math.max(...samples.map(of));
  const peak = peakOf(stacked(areas.length));
  const highest = Math.max(peak, ...lines.map(({ of }) => peakOf(of)), 1024);
  const showsBudget = budget <= highest * FARTHEST_BUDGET;
  const top = Math.max(highest, showsBudget ? budget : 0) * (showsBudget ? 1.12 : 1.3);
  const [start, end] = [samples[0].at, samples.at(-1).at];

  const plot = ({ x, y }) => {
    const trace = (run, of) => run.map((sample) => `${x(sample.at)},${y(of(sample))}`);
    const path = (points) => runs.map((run) => `M${points(run).join(" ")}`).join("");
    const area = (series, at) => {
      const upper = (run) => trace(run, stacked(at + 1));
      return h(
        "g",
        { "data-series": series.name },
        h("path.area", { d: path((run) => [...upper(run), ...trace(run, stacked(at)).reverse()]) }),
        h("path.edge", { d: path(upper) }),
      );
    };
    const line = ({ name, of }) =>
      h("path.line", { "data-series": name, d: path((run) => trace(run, of)) });
    return [areas.map(area).reverse(), lines.filter(({ of }) => peakOf(of) > top / 200).map(line)];
  };
  const notes = ({ y }) => [
    showsBudget && rule("line.budget", y(budget)),
    budget &&
      h(
        "text.budget",
        { x: "100%", y: showsBudget ? `${y(budget)}%` : 0, dy: -6 },
        `Budget ${bytes(budget)}${showsBudget ? "" : ", off the scale ↑"}`,
      ),
  ];
  const label = [
    `${name} from ${clock(start)} to ${clock(end)}, with a peak of ${bytes(peak)}`,
    budget && ` against a budget of ${bytes(budget)}`,
    ...runs
      .slice(1)
      .map((run, at) => `. No samples from ${clock(runs[at].at(-1).at)} to ${clock(run[0].at)}`),
  ];
  const frame = {
    label: label.filter(Boolean).join(""),
    step: 2 ** Math.ceil(Math.log2(top / 5)),
    formatY: bytes,
    labelsX: endsAndMiddle(start, end, clock),
  };
  return chart({ ...frame, start, end, top, marked: marked?.at, point }, plot, notes);
}
