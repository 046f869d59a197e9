// A re-index whose generation was held back by its quality check, and the way on.

import { h } from "../common/dom.js";
import { counted, percent } from "../common/format.js";
import { button, factList, notice } from "../common/parts.js";
import { activate } from "./actions.js";

const LEAST_RECALL = 0.95;

/** `generations` are the kept ones, if they are known. */
export function failedCheckView({ generation: id, recall, comparison }, generations, refresh) {
  const isWorse = comparison?.outcome === "worse";
  const faults = [
    recall < LEAST_RECALL &&
      `Its index finds ${percent(recall, 1)} of the nearest items, and must find ${percent(LEAST_RECALL)}.`,
    isWorse &&
      `It foretells the last item of ${counted(comparison.users, "user")} worse than the generation that was active.`,
  ];
  const kept = generations?.find((generation) => generation.id === id);
  const active = generations?.find((generation) => generation.active);
  const fate = kept?.was_active
    ? "It has been activated by hand."
    : generations && !kept && "It is no longer kept.";
  return [
    notice(
      ["The quality check held this generation back.", ...faults, fate].filter(Boolean).join(" "),
    ),
    isWorse && factList(figuresOf(comparison)),
    kept &&
      !kept.active &&
      h(
        "p",
        null,
        button("Activate anyway", () => activate(kept, active, refresh)),
      ),
  ];
}

/**
 * @param {{ old_ndcg: number, new_ndcg: number, interval: number[] }} comparison
 * @returns {[string, string][]}
 */
function figuresOf({ old_ndcg: old, new_ndcg: now, interval }) {
  const signed = (change) => `${change < 0 ? "−" : "+"}${Math.abs(change).toFixed(4)}`;
  return [
    ["NDCG@10 of the active one", old.toFixed(4)],
    ["Of this one", now.toFixed(4)],
    ["Change, 95% interval", interval.map(signed).join(" to ")],
  ];
}
