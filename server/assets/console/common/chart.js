// The frame of a chart. Its parts are placed in percentages, so that it takes any size.

import { h } from "./dom.js";

/**
 * @typedef {object} Scales Each gives a percentage of the frame.
 * @property {(value: number) => string} x
 * @property {(value: number) => string} y
 */

/**
 * @typedef {object} Frame
 * @property {string} label What a screen reader says of it.
 * @property {number} start
 * @property {number} end
 * @property {number} top
 * @property {number} step Between two lines of the grid.
 * @property {(value: number) => string} formatY
 * @property {[number, string][]} labelsX
 * @property {number | null} [marked]
 * @property {(value: number | null) => void} [point] Hears where the pointer is.
 */

/**
 * `plot` gives paths in a square of 100 that is stretched to the frame, and `notes` what is not.
 * @param {Frame} frame
 * @param {(scales: Scales) => any} plot
 * @param {(scales: Scales) => any} [notes]
 */
export function chart(frame, plot, notes) {
  const { label, start, end, top, step, formatY, labelsX, marked, point } = frame;
  const scales = {
    x: (value) => (((value - start) / (end - start || 1)) * 100).toFixed(2),
    y: (value) => (100 - (value / top) * 100).toFixed(2),
  };
  const { x, y } = scales;
  const tick = (_, at) => [
    rule("line.grid", y(at * step)),
    h("text.size", { x: -8, y: `${y(at * step)}%` }, at ? formatY(at * step) : "0"),
  ];
  const labelX = ([value, text]) => {
    const anchor = Number(x(value)) < 5 ? "start" : Number(x(value)) > 95 ? "end" : "middle";
    return h("text", { x: `${x(value)}%`, y: "100%", dy: 18, "text-anchor": anchor }, text);
  };
  const onpointermove = ({ currentTarget, clientX }) => {
    const { left, width } = currentTarget.getBoundingClientRect();
    point?.(start + Math.min(Math.max((clientX - left) / width, 0), 1) * (end - start));
  };
  return h(
    "div.chart",
    null,
    h(
      "svg",
      { role: "img", "aria-label": label, onpointermove, onpointerleave: () => point?.(null) },
      Array.from({ length: Math.floor(top / step + 1e-9) + 1 }, tick),
      h(
        "svg",
        { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" },
        plot(scales),
      ),
      notes?.(scales),
      marked != null &&
        h("line.marker", { x1: `${x(marked)}%`, x2: `${x(marked)}%`, y1: 0, y2: "100%" }),
      labelsX.map(labelX),
    ),
  );
}

/**
 * A line across the frame.
 * @param {string} selector
 * @param {string} height
 */
export const rule = (selector, height) =>
  h(selector, { x1: 0, x2: "100%", y1: `${height}%`, y2: `${height}%` });

/**
 * An axis from 0 that holds `highest`, in up to four round steps of at least `leastStep`.
 * @param {number} highest
 */
export function roundAxis(highest, leastStep = 1) {
  const least = Math.max(highest / 4, leastStep);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((round) => round >= least);
  return { step, top: Math.max(Math.ceil(highest / step), 1) * step };
}

/**
 * Labels for both ends of an axis, and for its middle.
 * @param {number} start
 * @param {number} end
 * @param {(value: number) => string} format
 * @returns {[number, string][]}
 */
export function endsAndMiddle(start, end, format) {
  const middle = (start + end) / 2;
  const isNews = ![start, end].map(format).includes(format(middle));
  return (isNews ? [start, middle, end] : [start, end]).map((value) => [value, format(value)]);
}
