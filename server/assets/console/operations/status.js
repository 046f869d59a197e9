// The figures at the top of the page, and whatever is wrong.

import { h } from "../common/dom.js";
import { bytes, count, modelName } from "../common/format.js";
import { notice } from "../common/parts.js";

const ROLLED_BACK =
  "A rollback is in force: automatic builds are not activated until you re-index by hand.";

export function statusSection(status) {
  const { generation, model, device, memory, items_without_vector: withoutVector } = status;
  const figure = (name, value, note) =>
    h(
      "div.panel",
      null,
      h("dt", null, name),
      h("dd", null, h("strong", null, value), h("small", { title: note }, note)),
    );
  return [
    status.problems.map((problem) => notice(problem)),
    status.rolled_back && notice(ROLLED_BACK, "warning"),
    h(
      "dl.figures",
      null,
      figure(
        "Generation",
        generation ?? "None",
        model ? `${modelName(model)} on ${device}` : "Nothing is served yet",
      ),
      figure(
        "Items",
        count(status.items),
        `${count(status.pending_items)} pending · ${count(withoutVector)} without a vector`,
      ),
      figure(
        "Events",
        count(status.events),
        status.events ? "Stored, of all users" : "Send some to learn from behavior",
      ),
      figure(
        "Memory",
        memory.used_bytes == null ? "Unknown" : bytes(memory.used_bytes),
        `of a budget of ${bytes(memory.budget_bytes)}`,
      ),
    ),
  ];
}
