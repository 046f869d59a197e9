// Tables whose rows become small cards on a phone.

import { h } from "./dom.js";

/** A column has a `name` and `cell(row)`, and may have a `hint`, a `head` and a `kind` for its style. */
export function table(columns, rows, keyOf) {
  const head = ({ name, hint, kind, head }) =>
    h("th", { scope: "col", title: hint, "data-kind": kind }, head ?? h("span", null, name));
  const line = (row) =>
    h(
      "tr",
      { key: keyOf(row) },
      columns.map(({ name, kind, cell }, at) =>
        at
          ? h("td", { "data-name": name, "data-kind": kind }, cell(row))
          : h("th", { scope: "row" }, cell(row)),
      ),
    );
  return h(
    "table",
    null,
    h("thead", null, h("tr", null, columns.map(head))),
    h("tbody", null, rows.map(line)),
  );
}
