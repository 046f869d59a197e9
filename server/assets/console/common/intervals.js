// Estimates with their intervals, as a column of a table. All its rows share one labelled scale.

import { roundAxis } from "./chart.js";
import { h } from "./dom.js";
import { percent } from "./format.js";

/**
 * What lies beyond `highest` is cut off, and marked so.
 * @template Row
 * @param {object} column
 * @param {string} column.name
 * @param {number} column.highest
 * @param {(value: number) => string} column.format
 * @param {(row: Row) => { estimate: number, interval: number[], label?: string, isSum?: boolean }} column.of
 */
export function intervalColumn({ name, highest, format, of }) {
  const { top } = roundAxis(highest || 1, 0);
  const along = (value) => percent(Math.min(Math.max(value / top, 0), 1), 2);
  const tick = (value) =>
    h("span", null, format(value).replace(/\.0+(?!\d)|(?<=\.\d*[1-9])0+(?!\d)/, ""));
  const axis = h("span.axis", null, [0, top / 2, top].map(tick));
  const cell = (row) => {
    const { estimate, interval, label, isSum } = of(row);
    const [[low, high], words] = [interval, interval.map(format).join(" to ")];
    const range = {
      css: { "--low": along(low), "--estimate": along(estimate), "--high": along(high) },
      "data-cut": estimate > top ? "estimate" : high > top && "interval",
      role: label && "img",
      "aria-label": label && `${label}: ${format(estimate)}, from ${words}`,
    };
    return h("div.interval", { "data-sum": isSum }, h("span.range", range), words);
  };
  return { name, kind: "plot", head: h("div.interval", null, axis, name), cell };
}
