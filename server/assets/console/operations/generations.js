// The kept generations, with what was measured about each.

import { h } from "../common/dom.js";
import { bytes, count, modelName, percent } from "../common/format.js";
import { icon } from "../common/icons.js";
import { badge, button, empty, heading, timeAgo } from "../common/parts.js";
import { table } from "../common/table.js";
import { activate, activationWords, deleteGeneration, evaluate } from "./actions.js";

/** `showJob` is called once a job is queued, and `refresh` after any other change. */
export function generationsSection({ generations }, { refresh, showJob }) {
  const active = generations.find((generation) => generation.active);
  const actions = (generation) => {
    const [{ id }, { verb, phrase }] = [generation, activationWords(generation, active)];
    const remove = {
      type: "button",
      title: generation.active ? "The active generation cannot be deleted" : "Delete",
      "aria-label": `Delete generation ${id}`,
      disabled: generation.active,
      onclick: () => deleteGeneration(generation, refresh),
    };
    return h(
      "div.actions",
      null,
      generation.active
        ? badge("Active", "good")
        : button(verb, () => activate(generation, active, refresh), { "aria-label": phrase }),
      button("Evaluate", () => evaluate(generation, showJob), {
        "aria-label": `Evaluate generation ${id}`,
      }),
      h("button.icon-button", remove, icon("trash")),
    );
  };
  const columns = [
    { name: "Generation", cell: ({ id, label }) => [h("strong", null, id), label && badge(label)] },
    { name: "Model", kind: "text", cell: model },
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
    { name: "State", kind: "actions", cell: actions },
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
