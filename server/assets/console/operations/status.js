// The figures at the top of the page, and whatever is wrong.

import { bytes, count, modelName } from "../common/format.js";
import { figures, notice } from "../common/parts.js";
import { reworded } from "../common/wording.js";

const ROLLED_BACK =
  "A rollback is in force: automatic builds are not activated until you re-index or activate a newer generation.";

export function statusSection(status) {
  const { generation, model, device, memory, items_without_vector: withoutVector } = status;
  return [
    status.problems.map((problem) => notice(reworded(problem))),
    status.rolled_back && notice(ROLLED_BACK, "warning"),
    figures([
      [
        "Generation",
        generation ?? "None",
        model ? `${modelName(model)} on ${device}` : "Nothing is served yet",
      ],
      [
        "Items",
        count(status.items),
        `${count(status.pending_items)} pending · ${count(withoutVector)} without a vector`,
      ],
      [
        "Events",
        count(status.events),
        status.events ? "Stored, of all users" : "Send some to learn from behavior",
      ],
      [
        "Memory",
        memory.used_bytes == null ? "Unknown" : bytes(memory.used_bytes),
        `of a budget of ${bytes(memory.budget_bytes)}`,
      ],
    ]),
  ];
}
