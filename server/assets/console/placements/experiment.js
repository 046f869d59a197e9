// Starts an experiment from a draft, says what it has found, and ends it.

import { callAdmin } from "../common/api.js";
import { confirmThen } from "../common/confirmation.js";
import { announce, h } from "../common/dom.js";
import { count, counted, money, percent, share } from "../common/format.js";
import { intervalColumn } from "../common/intervals.js";
import { badge, button, field, heading, notice, select } from "../common/parts.js";
import { table } from "../common/table.js";

const METRICS = {
  click_through: { name: "Clicked", format: share, of: (n) => `${share(n)} of users clicked` },
  conversion: { name: "Bought", format: share, of: (n) => `${share(n)} of users bought` },
  revenue_per_user: {
    name: "Revenue per user",
    format: money,
    of: (n) => `a user brought ${money(n)}`,
  },
};

const pathOf = (name) => `experiments/${encodeURIComponent(name)}`;

/** The running one, or else the latest. */
export async function experimentOf(placement, signal) {
  const query = new URLSearchParams({ placement, limit: "1" });
  return (await callAdmin(`experiments?${query}`, { signal })).experiments;
}

/** @param {import("./draft.js").Draft} draft */
export function startExperiment(draft, done) {
  const choices = Object.entries(METRICS).map(([metric, { name }]) => [metric, name]);
  const name = `${draft.name.slice(0, 20)} ${new Date().toISOString().slice(0, 16).replace("T", " ")}`;
  const percentage = { name: "share", type: "number", min: 1, max: 99, value: 50, required: true };
  const question = {
    title: "Start an experiment",
    text: "Some users get the draft, and the others what is live. Each user stays with one of them.",
    verb: "Start",
    fields: [
      field("Name", h("input", { name: "name", value: name, required: true })),
      field("Users who get the draft, in %", h("input", percentage)),
      field("What decides", select(choices, "click_through", { name: "metric" })),
    ],
  };
  confirmThen(question, async (values) => {
    const part = Number(values.get("share"));
    const arms = { live: { share: 100 - part }, draft: { share: part, ...draft.asArm() } };
    const body = { placement: draft.name, arms, metric: values.get("metric") };
    await callAdmin(pathOf(values.get("name")), { method: "PUT", body });
    announce("The experiment has started");
    done();
  });
}

export function experimentSection(experiment, done) {
  const { name, metric, status, winner, warnings } = experiment;
  const arms = Object.entries(experiment.arms).map(([arm, figures]) => ({ arm, ...figures }));
  const { format, name: decisive } = METRICS[metric];
  const keep = ({ arm }) =>
    !experiment.kept &&
    h(
      arm === winner ? "button.button.primary" : "button.button",
      { type: "button", "aria-label": `Keep ${arm}`, onclick: () => stop(experiment, arm, done) },
      "Keep",
    );
  const columns = [
    {
      name: "Arm",
      cell: ({ arm }) => [h("strong", null, arm), arm === winner && badge("Winner", "good")],
    },
    { name: "Users", kind: "number", cell: ({ users }) => count(users) },
    ...Object.entries(METRICS).map(([key, { name, format }]) => ({
      name,
      kind: "number",
      cell: (arm) => format(arm[key]),
    })),
    intervalColumn({
      name: `${decisive}, 95% interval`,
      highest: Math.max(...arms.map(({ intervals }) => intervals[metric][1])),
      format,
      of: (row) => ({ estimate: row[metric], interval: row.intervals[metric], label: row.arm }),
    }),
    { name: "Decision", kind: "action", cell: keep },
  ];
  return [
    heading(
      "Experiment",
      name,
      status === "running"
        ? button("Stop", () => stop(experiment, undefined, done))
        : badge("Stopped"),
    ),
    h("p.verdict", null, verdict(experiment, arms)),
    arms.map((arm) => h("p.muted", null, changesOf(arm))),
    warnings.map((warning) => notice(warning, "warning")),
    table(columns, arms, ({ arm }) => arm),
  ];
}

/** Nothing, unless an arm has rules of its own. */
export function ownRulesNotice({ arms }) {
  const names = Object.keys(arms).filter((name) => arms[name].rules);
  const text = `The arm “${names.join("” and “")}” has rules of its own. A rule that you save here, such as a block, does not reach its users until you stop the experiment.`;
  return names.length > 0 && notice(text, "warning");
}

function changesOf({ arm, request = {}, rules = null, explore = null }) {
  const changes = [
    ...Object.entries(request).map(([name, value]) =>
      value === null ? `no ${name}` : `${name} ${JSON.stringify(value)}`,
    ),
    rules && `its own rules (${rules.map(({ action }) => action).join(", ") || "none"})`,
    explore !== null && `${percent(explore)} of the slots for new items`,
  ].filter(Boolean);
  return changes.length
    ? `“${arm}” has ${changes.join("; ")}.`
    : `“${arm}” is the saved placement.`;
}

function verdict({ metric, winner, control, status, kept }, arms) {
  const users = arms.reduce((sum, arm) => sum + arm.users, 0);
  const ending = kept ? ` “${kept}” was kept.` : "";
  if (!winner && status !== "running")
    return `It ended with no winner, after ${counted(users, "user")}.${ending}`;
  if (!users) return "No user has been counted yet. Only requests that name a user count.";
  if (!winner)
    return `No winner yet: after ${counted(users, "user")}, any difference could be chance.`;
  const others = arms.filter(({ arm }) => arm !== winner).sort((a, b) => b[metric] - a[metric]);
  const rival = others.find(({ arm }) => arm === control) ?? others[0];
  const { of, format } = METRICS[metric];
  const best = arms.find(({ arm }) => arm === winner)[metric];
  return `“${winner}” wins: with it ${of(best)}, against ${format(rival[metric])} with “${rival.arm}”.${ending}`;
}

function stop({ name, winner, arms, status }, keep, done) {
  const sentences = [
    keep
      ? `Every user gets “${keep}” from now on.`
      : "Every user gets the placement as it is saved.",
    keep && winner && keep !== winner && `The winner is “${winner}”.`,
    arms[keep]?.rules &&
      "Its rules replace all of the placement's, also any that were saved meanwhile.",
    "The figures stay as they are now.",
  ];
  const question = {
    title: keep
      ? `${status === "running" ? "Stop, and keep" : "Keep"} “${keep}”?`
      : "Stop the experiment?",
    text: sentences.filter(Boolean).join(" "),
    verb: keep ? "Keep" : "Stop",
  };
  confirmThen(question, async () => {
    await callAdmin(`${pathOf(name)}/stop`, { body: { keep } });
    announce("The experiment has stopped");
    done();
  });
}
