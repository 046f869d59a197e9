// The replicas and workers that share a database. With the embedded one there are none.

import { h } from "../common/dom.js";
import { count, counted } from "../common/format.js";
import { badge, heading, timeAgo } from "../common/parts.js";
import { table } from "../common/table.js";

export function machinesSection({ replicas, workers }) {
  const members = [
    ...replicas.map((member) => ({ ...member, role: "Replica" })),
    ...workers.map((member) => ({ ...member, role: "Worker" })),
  ];
  const columns = [
    { name: "Name", cell: ({ name }) => h("strong", null, name) },
    { name: "Role", cell: ({ role }) => badge(role) },
    { name: "Generation", kind: "number", cell: ({ generation }) => generation ?? "–" },
    {
      name: "Revision",
      kind: "number",
      hint: "The latest write to items that it has applied",
      cell: ({ revision }) => (revision == null ? "–" : count(revision)),
    },
    { name: "Seen", kind: "number", cell: (member) => timeAgo(member.seen_at) },
  ];
  return (
    members.length > 0 && [
      heading(
        "Machines",
        `${counted(replicas.length, "replica")} and ${counted(workers.length, "worker")}`,
      ),
      table(columns, members, ({ role, name }) => `${role} ${name}`),
    ]
  );
}
