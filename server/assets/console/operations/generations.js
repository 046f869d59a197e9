// The kept generations, with what was measured about each.

import { h } from "../common/dom.js";
import { bytes, count, modelName, percent } from "../common/format.js";
import { badge, button, empty, heading, timeAgo } from "../common/parts.js";
import { table } from "../common/table.js";
import { activate, activationWords } from "./actions.js";

export function generationsSection({ generations }, refresh) {
  const active = generations.find((generation) => generation.active);
  const action = (generation) => {
    if (generation.active) return badge("Active", "good");
    const { verb, phrase } = activationWords(generation, active);
    return button(verb, () => activate(generation, active, refresh), { "aria-label": phrase });
  };
  const columns = [
    { name: "Generation", cell: ({ id, label }) => [h("strong", null, id), label && badge(label)] },
    { name: "Model", cell: model },
    { name: "Built", cell: (generation) => timeAgo(generation.created_at) },
    { name: "Items", kind: "number", cell: ({ items }) => count(items) },
    { name: "Events", kind: "number", cell: ({ events }) => count(events) },
    { name: "Quality", kind: "number", hint: "NDCG@10 on held-out events", cell: quality },
    {
      name: "Recall",
      kind: "number",
      hint: "Of the true 10 nearest, the share that the index finds",
      cell: ({ recall }) => percent(recall, 1),
    },
    { name: "On disk", kind: "number", cell: (generation) => bytes(generation.disk_bytes) },
    { name: "State", kind: "action", cell: action },
  ];
  return [
    heading(
      "Generations",
      "Quality is NDCG@10 on held-out events. Recall is the index's, against an exact search.",
    ),
    generations.length
      ? table(columns, generations, ({ id }) => id)
      : empty("None has been built yet."),
  ];
}

function model({ model: source, dim, precision }) {
  return [
    h("span", { title: source }, modelName(source)),
    h("small", null, [`${dim} wide`, precision].filter(Boolean).join(" · ")),
  ];
}

function quality({ tuning, comparison }) {
  const change = comparison?.new_ndcg - comparison?.old_ndcg;
  const verdict = `${change < 0 ? "−" : "+"}${Math.abs(change).toFixed(3)} ${comparison?.outcome === "worse" ? "worse" : "in its check"}`;
  return [
    tuning.ndcg == null ? h("span.muted", null, "Too few events") : tuning.ndcg.toFixed(3),
    Number.isFinite(change) &&
      h(
        "small",
        { title: comparison.note, "data-tone": comparison.outcome === "worse" && "bad" },
        verdict,
      ),
  ];
}
