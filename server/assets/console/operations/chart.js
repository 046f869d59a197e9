// A chart of bytes over time. Its parts are placed in percentages, so that it takes any size.

import { h } from "../common/dom.js";
import { bytes } from "../common/format.js";

/** A budget more than so many times the peak would flatten the chart, and is only named. */
const FARTHEST_BUDGET = 8;

export const clock = (time) => new Date(time).toLocaleTimeString([], { hourCycle: "h23" });

/** `areas` are stacked and `lines` are not. `point(time)` hears where the pointer is, or null. */
export function chart({ name, samples, areas, lines, budget = undefined, marked, point }) {
  const stacked = (height) => (sample) =>
    areas.slice(0, height).reduce((sum, { of }) => sum + of(sample), 0);
  const peakOf = (of) => Math.max(...samples.map(of));
  const peak = peakOf(stacked(areas.length));
  const highest = Math.max(peak, ...lines.map(({ of }) => peakOf(of)), 1024);
  const showsBudget = budget <= highest * FARTHEST_BUDGET;
  const top = Math.max(highest, showsBudget ? budget : 0) * (showsBudget ? 1.12 : 1.3);
  const [start, end] = [samples[0].at, samples.at(-1).at];
  const x = (sample) => (((sample.at - start) / (end - start || 1)) * 100).toFixed(2);
  const y = (size) => (100 - (size / top) * 100).toFixed(2);
  const trace = (of) => samples.map((sample) => `${x(sample)},${y(of(sample))}`);

  const area = (series, at) => {
    const [upper, lower] = [trace(stacked(at + 1)), trace(stacked(at)).reverse()];
    return h(
      "g",
      { "data-series": series.name },
      h("path.area", { d: `M${upper.join(" ")} ${lower.join(" ")}z` }),
      h("path.edge", { d: `M${upper.join(" ")}` }),
    );
  };
  const line = (series) =>
    h("path.line", { "data-series": series.name, d: `M${trace(series.of).join(" ")}` });
  const risesAboveAxis = ({ of }) => peakOf(of) > top / 200;
  const rule = (selector, size) =>
    h(selector, { x1: 0, x2: "100%", y1: `${y(size)}%`, y2: `${y(size)}%` });
  const step = 2 ** Math.ceil(Math.log2(top / 5));
  const tick = (_, at) => [
    rule("line.grid", at * step),
    h("text.size", { x: -8, y: `${y(at * step)}%` }, at ? bytes(at * step) : "0"),
  ];
  const time = (share, anchor) =>
    h(
      "text",
      { x: `${share * 100}%`, y: "100%", dy: 18, "text-anchor": anchor },
      clock(start + share * (end - start)),
    );

  const onpointermove = (event) => {
    const { left, width } = event.currentTarget.getBoundingClientRect();
    point(start + Math.min((event.clientX - left) / width, 1) * (end - start));
  };
  const label = `${name} from ${clock(start)} to ${clock(end)}, with a peak of ${bytes(peak)}${budget ? ` against a budget of ${bytes(budget)}` : ""}`;
  return h(
    "div.chart",
    null,
    h(
      "svg",
      { role: "img", "aria-label": label, onpointermove, onpointerleave: () => point(null) },
      Array.from({ length: Math.floor(top / step) + 1 }, tick),
      h(
        "svg",
        { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" },
        areas.map(area).reverse(),
        lines.filter(risesAboveAxis).map(line),
      ),
      showsBudget && rule("line.budget", budget),
      budget &&
        h(
          "text.budget",
          { x: "100%", y: showsBudget ? `${y(budget)}%` : 0, dy: -6 },
          `Budget ${bytes(budget)}${showsBudget ? "" : ", off the scale ↑"}`,
        ),
      marked && h("line.marker", { x1: `${x(marked)}%`, x2: `${x(marked)}%`, y1: 0, y2: "100%" }),
      [time(0, "start"), time(0.5, "middle"), time(1, "end")],
    ),
  );
}
