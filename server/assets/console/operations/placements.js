// How often each widget is clicked, in all and by generation.

import { h } from "../common/dom.js";
import { count, percent } from "../common/format.js";
import { badge, empty, heading, prose, range } from "../common/parts.js";
import { table } from "../common/table.js";

const PERIODS = [
  [1, "Today"],
  [7, "7 days"],
  [30, "30 days"],
  [90, "90 days"],
];
const HOW_TO =
  "Nothing was served in this period. Name a `placement` in each request, and send its `recommendation_id` with the event of a click.";

export function placementsSection({ days, placements }, active, setDays) {
  const period = ([value, name]) =>
    h(
      "label",
      null,
      h("input", {
        type: "radio",
        name: "days",
        checked: value === days,
        onchange: () => setDays(value),
      }),
      name,
    );
  const columns = [
    { name: "Placement", cell: (row) => name(row, active) },
    { name: "Served", kind: "number", cell: ({ served }) => count(served) },
    { name: "Clicked", kind: "number", cell: ({ clicked }) => count(clicked) },
    {
      name: "Click-through",
      kind: "number",
      cell: (row) => h("strong", null, percent(row.click_through, 1)),
    },
    { name: "95% interval", kind: "plot", cell: interval },
    { name: "Against the active", kind: "action", cell: verdict },
  ];
  const rows = placements.flatMap((placement) => rowsOf(placement, active));
  return [
    heading(
      "Placements",
      "Clicks on each widget",
      h("div.segments", { role: "radiogroup", "aria-label": "Period" }, PERIODS.map(period)),
    ),
    rows.length
      ? table(columns, rows, (row) => `${row.generation} ${row.placement}`)
      : empty(prose(HOW_TO)),
  ];
}

/** The sum, and under it each generation if there are several. They share one scale. */
function rowsOf({ generations, ...sum }, active) {
  const scale = Math.min(
    Math.max(...[sum, ...generations].map((rate) => rate.interval[1])) * 1.1,
    1,
  );
  if (generations.length === 1) return [{ ...sum, scale, only: generations[0].generation }];
  const baseline = generations.find(({ generation }) => generation === active);
  return [
    { ...sum, scale },
    ...generations.map((rate) => ({ ...rate, placement: sum.placement, scale, baseline })),
  ];
}

function name({ placement, generation, only }, active) {
  if (generation === undefined)
    return [
      h("strong", null, placement),
      only !== undefined && h("span.muted", null, `generation ${only}`),
    ];
  return h(
    "span.part",
    null,
    h("span.unseen", null, `${placement}, `),
    `Generation ${generation}`,
    generation === active && badge("Active", "good"),
  );
}

function interval({ interval: [low, high], click_through: estimate, scale, generation }) {
  return h(
    "div.interval",
    { "data-sum": generation === undefined },
    range(estimate, [low, high], scale),
    `${percent(low, 1)} to ${percent(high, 1)}`,
  );
}

/** Intervals that do not overlap are a cautious sign of a real difference. */
function verdict({ generation, interval: [low, high], baseline }) {
  if (!baseline || generation === baseline.generation) return null;
  if (low > baseline.interval[1]) return badge("Better", "good");
  return high < baseline.interval[0] ? badge("Worse", "bad") : badge("Too close to call");
}
