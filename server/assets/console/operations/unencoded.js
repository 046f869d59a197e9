// The items that a job could not encode, with the reason for each.

import { h } from "../common/dom.js";
import { counted } from "../common/format.js";
import { icon } from "../common/icons.js";
import { table } from "../common/table.js";
import { reworded } from "../common/wording.js";

const COLUMNS = [
  { name: "Item", cell: ({ id }) => id },
  { name: "Reason", kind: "text", cell: ({ reason }) => reworded(reason) },
];

/**
 * @param {{ items_without_vector: number, unencoded_items: { id: string, reason: string }[] }} report
 * @param {string} which
 */
export function unencodedView({ items_without_vector: all, unencoded_items: listed }, which) {
  return (
    listed.length > 0 &&
    h(
      "details.unencoded",
      { key: which },
      h("summary", null, icon("chevron"), `${counted(all, "item")} ${which}`),
      table(COLUMNS, listed, ({ id }) => id),
      all > listed.length && h("p.fine-print", null, `These are the first ${listed.length}.`),
    )
  );
}
