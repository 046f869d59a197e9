// What a placement has earned, and how it has been changed.

import { callAdmin } from "../common/api.js";
import { confirmThen } from "../common/confirmation.js";
import { announce } from "../common/dom.js";
import { count, counted, money, share } from "../common/format.js";
import { badge, button, empty, heading, timeAgo } from "../common/parts.js";
import { table } from "../common/table.js";
import { pathOf } from "./draft.js";

export function earningsSection({ days, attribution_days: window, placements }, name) {
  const total = placements.find(({ placement }) => placement === name);
  const number = (name, cell) => ({ name, kind: "number", cell });
  const columns = [
    { name: "Day (UTC)", cell: ({ day }) => day ?? `All ${days} days` },
    number("Served", ({ served }) => count(served)),
    number("Click-through", (row) => share(row.click_through)),
    number("Users", ({ users }) => count(users)),
    number("Bought", ({ conversion }) => share(conversion)),
    number("Revenue", ({ revenue }) => money(revenue)),
  ];
  return [
    heading("Earnings", `Purchases count up to ${window} days after a click`),
    total
      ? table(columns, [total, ...total.daily.toReversed()], ({ day }) => day)
      : empty(`It has served nothing in ${days} days.`),
  ];
}

export function versionsSection({ versions, hasMore }, name, done, showOlder) {
  const live = versions[0].definition ? versions[0].version : 0;
  const restore = ({ version }) => {
    const question = {
      title: `Go back to version ${version}?`,
      text: "It goes live at once, as a new version, and replaces the draft.",
      verb: "Go back",
    };
    confirmThen(question, async () => {
      done(await callAdmin(`${pathOf(name)}/restore`, { body: { version }, version: live }));
      announce(`Version ${version} is live again`);
    });
  };
  const action = (row) => {
    if (row.version === live) return badge("Live", "good");
    const label = { "aria-label": `Go back to version ${row.version}` };
    return row.definition && button("Go back", () => restore(row), label);
  };
  const columns = [
    { name: "Version", cell: ({ version }) => `Version ${version}` },
    { name: "Saved", cell: (row) => timeAgo(row.created_at) },
    {
      name: "Rules",
      cell: ({ definition }) => (definition ? counted(definition.rules.length, "rule") : "Deleted"),
    },
    { name: "Undo", kind: "action", cell: action },
  ];
  return [
    heading("Changes", null, hasMore && button("Show older", showOlder)),
    table(columns, versions, ({ version }) => version),
  ];
}
