// What an evaluation has measured.

import { h } from "../common/dom.js";
import { capitalized, counted, share } from "../common/format.js";
import { badge } from "../common/parts.js";
import { STRATEGIES } from "../common/strategies.js";
import { table } from "../common/table.js";

export const PROTOCOLS = [
  { task: "next-item", split: "leave-one-out", name: "Each user's last item", of: "user" },
  { task: "next-item", split: "time", name: "Each user's last item after a cutoff", of: "user" },
  { task: "next-item", split: "replay", name: "The latest events, replayed in order", of: "event" },
  {
    task: "basket-completion",
    split: "time",
    name: "An item of a basket, from its others",
    of: "basket",
  },
  { task: "next-basket", split: "time", name: "Each user's next basket", of: "basket" },
];
const METHODS = new Map([
  ...STRATEGIES.map(({ value, name }) => /** @type {[string, string]} */ ([value, name])),
  ["only_seen", "Buy again"],
  ["frozen", "For you, learning nothing new"],
  ["last_hour", "Most liked in the last hour"],
  ["last_day", "Most liked in the last day"],
]);

export function evaluationView({ generation, task, split, cutoff, k, users, strategies, note }) {
  const protocol = PROTOCOLS.find((one) => one.task === task && one.split === split);
  const rows = Object.entries(strategies).map(([method, scores]) => ({ method, ...scores }));
  rows.sort((a, b) => b.ndcg - a.ndcg);
  const name = ({ method, ndcg }) => [
    h("span", null, METHODS.get(method) ?? capitalized(method.replaceAll("_", " "))),
    ndcg === rows[0].ndcg && ndcg > rows[1]?.ndcg && badge("Best", "good"),
  ];
  const figure = (name, key) => ({ name, kind: "number", cell: (row) => row[key].toFixed(4) });
  const columns = [
    { name: "Strategy", cell: name },
    figure(`Recall@${k}`, "recall"),
    figure(`NDCG@${k}`, "ndcg"),
    { name: "Items shown", kind: "number", cell: ({ coverage }) => share(coverage) },
  ];
  const since = cutoff ? `, from ${new Date(cutoff).toLocaleString()} on` : "";
  return [
    h(
      "p",
      null,
      `Generation ${generation}. ${protocol.name}: ${counted(users, protocol.of)}${since}.`,
    ),
    table(columns, rows, ({ method }) => method),
    h(
      "p.fine-print",
      null,
      `Recall is how often the hidden item is among the first ${k}. NDCG also rewards an early place. Note that ${note}.`,
    ),
  ];
}
