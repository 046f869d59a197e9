// Items and events over time.

import { chart, endsAndMiddle, roundAxis } from "../common/chart.js";
import { h } from "../common/dom.js";
import { ago, capitalized, clock, compact, count, counted } from "../common/format.js";
import { empty, heading } from "../common/parts.js";

const DAY = 86_400_000;
const FEWEST_DAYS = 14;

/** For each chart, the time under the pointer. */
const pointedAt = new Map();

const pointer = (name, redraw) => (time) => {
  pointedAt.set(name, time);
  redraw();
};

/** @param {number} time */
const dayAndTime = (time) =>
  new Date(time).toLocaleString("en", {
    month: "short",
    day: "numeric",
    hour: "2-digit",
    minute: "2-digit",
    hourCycle: "h23",
  });

/** @param {number} time */
const utcDay = (time) =>
  new Date(time).toLocaleDateString("en", { dateStyle: "medium", timeZone: "UTC" });

/**
 * @param {{ time: string, items: number, events: number }[]} totals
 * @param {"items" | "events"} things
 * @param {() => void} redraw
 */
export function totalsSection(totals, things, redraw) {
  const samples = totals.map((sample) => ({ at: Date.parse(sample.time), total: sample[things] }));
  const [first, last, marked] = [samples[0], samples.at(-1), pointedAt.get(things) ?? null];
  const format = last.at - first.at < DAY ? clock : dayAndTime;
  const change = last.total - first.total;
  const trend = change ? `${change > 0 ? "+" : "−"}${count(Math.abs(change))}` : "No change";
  const note =
    marked === null
      ? `${trend} since ${dayAndTime(first.at)}`
      : `${count((samples.findLast(({ at }) => at <= marked) ?? first).total)} at ${dayAndTime(marked)}`;
  const title = `${capitalized(things)} stored`;
  const frame = {
    ...roundAxis(Math.max(...samples.map(({ total }) => total)) * 1.05),
    label: `${title}: ${count(first.total)} at ${dayAndTime(first.at)}, and ${count(last.total)} now`,
    start: first.at,
    end: last.at,
    formatY: compact,
    labelsX: endsAndMiddle(first.at, last.at, format),
    marked,
    point: pointer(things, redraw),
  };
  // A count holds until the next sample.
  const plot = ({ x, y }) => {
    const steps = samples.map(({ at, total }) => `H${x(at)}V${y(total)}`).join("");
    const edge = `M0 ${y(first.total)}${steps}H100`;
    return h(
      "g",
      { "data-series": things },
      h("path.area", { d: `${edge}V100H0z` }),
      h("path.edge", { d: edge }),
    );
  };
  return [heading(title, note), chart(frame, plot)];
}

/** @param {() => void} redraw */
export function daysSection(census, redraw) {
  const title = "Events by day";
  if (!census) return [heading(title), empty("The next re-index counts them.")];
  const { earlier, undated, counted_at: countedAt } = census;
  const asOf = `as the last re-index counted them, ${ago(countedAt)}`;
  if (!census.days.length)
    return [
      heading(title),
      empty(`${undated ? "No event had a time" : "There were no events"}, ${asOf}.`),
    ];

  const days = new Map(census.days.map(({ day, events }) => [Date.parse(day), events]));
  const end = Math.max(...days.keys()) + DAY;
  const start = Math.min(...days.keys(), end - FEWEST_DAYS * DAY);
  const pointed = pointedAt.get(title) ?? null;
  const marked = pointed === null ? null : Math.min(Math.floor(pointed / DAY) * DAY, end - DAY);
  const most = Math.max(...days.values());
  const frame = {
    ...roundAxis(most),
    label: `${title} from ${utcDay(start)} to ${utcDay(end - DAY)}, with at most ${count(most)} on one day`,
    start,
    end,
    formatY: compact,
    labelsX: endsAndMiddle(start, end - 1, utcDay),
    point: pointer(title, redraw),
  };
  const plot = ({ x, y }) => {
    const bar = ([day, events]) => {
      const d = `M${x(day + DAY * 0.12)} 100V${y(events)}H${x(day + DAY * 0.88)}V100z`;
      return h("path.bar", { key: day, d, "data-marked": day === marked });
    };
    return h("g", { "data-series": "events" }, [...days].map(bar));
  };
  const omitted = [
    earlier && `${counted(earlier, "event")} from before`,
    undated && `${counted(undated, "event")} with no time, or one in the future`,
  ].filter(Boolean);
  return [
    heading(
      title,
      marked === null
        ? `In UTC, ${asOf}`
        : `${counted(days.get(marked) ?? 0, "event")} on ${utcDay(marked)}`,
    ),
    chart(frame, plot),
    omitted.length > 0 && h("p.fine-print", null, `Not shown: ${omitted.join(", and ")}.`),
  ];
}
