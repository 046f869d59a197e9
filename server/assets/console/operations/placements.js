// How often each widget is clicked, in all and by generation.

import { h } from "../common/dom.js";
import { count, share } from "../common/format.js";
import { intervalColumn } from "../common/intervals.js";
import { badge, empty, heading, prose } from "../common/parts.js";
import { table } from "../common/table.js";

const PERIODS = [
  [1, "Today"],
  [7, "7 days"],
  [30, "30 days"],
  [90, "90 days"],
];
/** The wide interval of a row with fewer responses would flatten all the others. */
const FEWEST_FOR_SCALE = 30;
const HOW_TO =
  "Nothing was served in this period. Name a `placement` in each request, and send its `recommendation_id` with the event of a click.";

/** `kept` are the generations that still exist. */
export function placementsSection({ days, placements }, kept, setDays) {
  const active = kept.find((generation) => generation.active)?.id;
  const rows = placements.flatMap((placement) => rowsOf(placement, active));
  const sure = rows.filter(({ served }) => served >= FEWEST_FOR_SCALE);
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
    { name: "Placement", cell: (row) => name(row, kept) },
    { name: "Served", kind: "number", cell: ({ served }) => count(served) },
    { name: "Clicked", kind: "number", cell: ({ clicked }) => count(clicked) },
    {
      name: "Click-through",
      kind: "number",
      cell: (row) => h("strong", null, share(row.click_through)),
    },
    intervalColumn({
      name: "95% interval",
      highest: Math.max(0, ...(sure.length ? sure : rows).map(({ interval }) => interval[1])),
      format: share,
      of: ({ click_through: estimate, interval, generation }) => ({
        estimate,
        interval,
        isSum: generation === undefined,
      }),
    }),
    { name: "Against the active", kind: "action", cell: verdict },
  ];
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

/** The sum, and under it each generation if there are several. */
function rowsOf({ generations, ...sum }, active) {
  if (generations.length === 1) return [{ ...sum, only: generations[0].generation }];
  const baseline = generations.find(({ generation }) => generation === active);
  return [sum, ...generations.map((rate) => ({ ...rate, placement: sum.placement, baseline }))];
}

function name({ placement, generation, only }, kept) {
  const { label, active } = kept.find(({ id }) => id === (generation ?? only)) ?? {};
  if (generation === undefined)
    return [
      h("strong", null, placement),
      only !== undefined && h("span.muted", null, `generation ${only}`),
      label && badge(label),
    ];
  return h(
    "span.part",
    null,
    h("span.unseen", null, `${placement}, `),
    `Generation ${generation}`,
    label && badge(label),
    active && badge("Active", "good"),
  );
}

/** Intervals that do not overlap are a cautious sign of a real difference. */
function verdict({ generation, interval: [low, high], baseline }) {
  if (!baseline || generation === baseline.generation) return null;
  if (low > baseline.interval[1]) return badge("Better", "good");
  return high < baseline.interval[0] ? badge("Worse", "bad") : badge("Too close to call");
}
