// The latest imports, and the rows that they rejected.

import { h } from "../common/dom.js";
import { capitalized, count, counted } from "../common/format.js";
import { icon } from "../common/icons.js";
import { badge, empty, factList, heading, notice, prose, timeAgo } from "../common/parts.js";
import { table } from "../common/table.js";
import { reworded } from "../common/wording.js";

const HIDDEN =
  "What a file of events holds is left out here, since it may name users. The import's log has it.";

const baseName = (path) => path.split("/").findLast(Boolean) ?? path;

export function importsSection(imports) {
  const row = (record, at) =>
    h(
      "li",
      { key: `${record.kind} ${record.finished_at}` },
      h("details", { open: at === 0 }, summary(record), details(record)),
    );
  return [
    heading("Imports", imports.length > 0 && "The latest of files and feeds"),
    imports.length
      ? h("ul.jobs", null, imports.map(row))
      : empty(
          prose("No file has been imported. `nextup import` and `nextup serve --items` show here."),
        ),
  ];
}

function summary({ kind, files, error, skipped_rows: skipped, finished_at: time }) {
  const state = error
    ? badge("Refused", "bad")
    : skipped
      ? badge(`${counted(skipped, "row")} skipped`, "warning")
      : badge("Imported", "good");
  return h(
    "summary",
    null,
    icon("chevron"),
    h("strong", null, capitalized(kind)),
    state,
    h("span.job-kind", { title: files.join("\n") }, files.map(baseName).join(", ")),
    timeAgo(time),
  );
}

function details({
  kind,
  files,
  error,
  rows,
  added,
  changed,
  deleted,
  skipped_rows: skipped,
  rejected,
}) {
  const place = ({ file, place }) =>
    files.length > 1 ? `${baseName(file)}, ${place}` : capitalized(place);
  const columns = [
    { name: "Rejected row", cell: place },
    { name: "Reason", kind: "text", cell: ({ reason }) => prose(reworded(reason)) },
  ];
  const hidesCells =
    kind === "events" && [error, ...rejected.map(({ reason }) => reason)].join().includes('"…"');
  return h(
    "div.job",
    null,
    error
      ? notice(reworded(error))
      : factList([
          ["Rows read", count(rows)],
          ["Added", count(added)],
          [kind === "items" ? "Replaced" : "Corrected", changed && count(changed)],
          ["Deleted", deleted && count(deleted)],
          ["Skipped", skipped && count(skipped)],
        ]),
    rejected.length > 0 && table(columns, rejected, place),
    skipped > rejected.length &&
      h(
        "p.fine-print",
        null,
        `These are the first ${rejected.length}. The import's log names them all.`,
      ),
    hidesCells && h("p.fine-print", null, HIDDEN),
  );
}
