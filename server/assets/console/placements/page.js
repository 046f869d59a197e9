// Placements: chooses one, keeps its draft, and has each section drawn.

import { addressOf, record } from "../common/address.js";
import { Problem, callAdmin } from "../common/api.js";
import { confirmThen } from "../common/confirmation.js";
import { announce, byId, h, render } from "../common/dom.js";
import { facets } from "../common/facets.js";
import { icon } from "../common/icons.js";
import { items } from "../common/items.js";
import { adminKey } from "../common/keys.js";
import { adminGate, badge, button, empty, field, notice, problemNotice } from "../common/parts.js";
import { Query } from "../common/query.js";
import { browsersSection } from "./browsers.js";
import { Draft, inPageWords, pathOf } from "./draft.js";
import { rulesSection, settingsSection } from "./editor.js";
import { experimentOf, experimentSection, ownRulesNotice, startExperiment } from "./experiment.js";
import { ItemPicker, search } from "./items.js";
import { Preview } from "./preview.js";
import { earningsSection, versionsSection } from "./record.js";

const DAYS = 14;
const NOT_NAMES = ["(none)", "(other)"];
const INTRODUCTION =
  "A placement is one widget of your site. Choose one to steer it, or make a new one under the name that its requests give.";

let isShown = false;
/** @type {Draft | null} */
let draft = null;
/** Why the last try to save failed. */
let refusal = null;
let isSaving = false;
let versionPages = 1;

const picker = new ItemPicker(draw);
const preview = new Preview(() => draft, draw);
const poll = (ask, pause, changed = draw) => new Query({ ask, pause: () => pause, changed });
const general = {
  report: poll((signal) => callAdmin(`placements?days=${DAYS}`, { signal }), 3000),
  generations: poll((signal) => callAdmin("generations", { signal }), 10_000),
  // It shows which attributes there are.
  sample: poll((signal) => search({ limit: "100" }, signal), 60_000),
};
const ofDraft = {
  versions: poll(fetchVersions, 3000, followLive),
  experiment: poll((signal) => experimentOf(draft.name, signal), 2000),
};

/** Gives the function that hears whether the page is shown, and what the address holds. */
export function setUpPlacements() {
  adminKey.addEventListener("change", update);
  addEventListener("beforeunload", (event) => draft?.isEdited && event.preventDefault());
  for (const source of [items, facets]) source.addEventListener("change", () => isShown && draw());
  return (shown, params) => {
    isShown = shown;
    const name = shown && params.get("name");
    if (name && name !== draft?.name) open(name);
    update();
  };
}

function update() {
  for (const query of [...Object.values(general), ...(draft ? Object.values(ofDraft) : [])]) {
    if (!adminKey.value) query.reset();
    else if (isShown) query.refresh();
    else query.stop();
  }
  if (draft && isShown && adminKey.value) preview.refresh();
  draw();
}

/** The newest first, as many pages as are wanted. A name that was never saved has none. */
async function fetchVersions(signal) {
  const [path, versions] = [`${pathOf(draft.name)}/versions`, []];
  let cursor = null;
  for (let page = 0; page < versionPages && (page === 0 || cursor); page++) {
    const answer = await callAdmin(cursor ? `${path}?cursor=${cursor}` : path, { signal });
    versions.push(...answer.versions);
    cursor = answer.next_cursor;
  }
  return { versions, hasMore: Boolean(cursor) };
}

function showOlderVersions() {
  versionPages += 1;
  ofDraft.versions.refresh();
}

/** As the server last had it, or `null` if it is not saved. */
function live() {
  const [{ version = 0, definition = null } = {}] = ofDraft.versions.answer?.versions ?? [];
  return definition && { version, ...definition };
}

/** A draft with no changes follows what others save. */
function followLive() {
  if (!draft.isEdited && (live()?.version ?? 0) !== draft.version) draft.startFrom(live());
  draw();
}

function open(name) {
  const go = () => {
    for (const query of [...Object.values(ofDraft), preview]) query.reset();
    [refusal, versionPages] = [null, 1];
    record(addressOf("placements", { name }), true);
    draft = new Draft(name, () => {
      refusal = null;
      preview.refresh();
      draw();
    });
    update();
  };
  if (!draft?.isEdited) return go();
  const text = `The changes to “${draft.name}” are not saved.`;
  confirmThen({ title: "Drop the draft?", text, verb: "Drop it" }, go);
}

function create() {
  const question = {
    title: "New placement",
    text: "It applies to the requests that give this name as their placement.",
    verb: "Create",
    fields: field("Name", h("input", { name: "name", required: true, pattern: ".*[^\\s.].*" })),
  };
  // The dialog must have closed before it can ask about the draft.
  confirmThen(question, (values) => void setTimeout(open, 0, values.get("name").trim()));
}

/** Takes in the conditions that are typed but not added. False if a field is not valid. */
function isComplete() {
  const editor = byId("placements").querySelector(".column");
  const isBegun = ({ elements }) => elements.attribute.value || elements.operand.value;
  const begun = [...editor.querySelectorAll("form")].filter(isBegun);
  const fields = [...editor.querySelectorAll("input")].filter((input) => !input.form);
  if (![...fields, ...begun].every((part) => part.reportValidity())) return false;
  for (const form of begun) form.requestSubmit();
  return true;
}

async function save() {
  if (isSaving || !isComplete()) return;
  const [saving, body] = [draft, structuredClone(draft.definition)];
  isSaving = true;
  try {
    const request = { method: "PUT", body, version: saving.version };
    const saved = await callAdmin(pathOf(saving.name), request);
    // What was typed meanwhile stays, as a change to the new version.
    const isLatest = JSON.stringify(body) === JSON.stringify(saving.definition);
    adopt(saved, isLatest);
    announce("The placement is live");
  } catch (problem) {
    if (!(problem instanceof Problem)) throw problem;
    if (draft === saving) refusal = problem;
    update();
  } finally {
    isSaving = false;
  }
}

function adopt(saved, replacesDraft = true) {
  if (saved.name !== draft.name) return;
  const version = { version: saved.version, created_at: saved.updated_at, definition: saved };
  ofDraft.versions.answer = { versions: [version] };
  if (replacesDraft) draft.startFrom(saved);
  else draft.rebase(saved);
  update();
}

function remove() {
  const { name, version } = draft;
  const text = "Its requests go on without its settings and rules. You can go back to any version.";
  confirmThen({ title: `Delete “${name}”?`, text, verb: "Delete" }, async () => {
    await callAdmin(pathOf(name), { method: "DELETE", version });
    draft.discard();
    update();
  });
}

function toolbar() {
  const isStale = (live()?.version ?? 0) !== draft.version;
  const isRunning = ofDraft.experiment.answer?.[0]?.status === "running";
  const reset = () => {
    draft.startFrom(live());
    update();
  };
  const state = draft.isEdited
    ? ["Not saved", "warning"]
    : draft.version
      ? ["Live", "good"]
      : ["New"];
  const canTest = draft.isTestable && draft.version > 0 && !isRunning && !isStale;
  return [
    h(
      "header.page-heading.toolbar",
      null,
      h("h2", null, draft.name, " ", badge(...state)),
      draft.version > 0 && !draft.isEdited && button("Delete", remove),
      draft.isEdited && button("Discard changes", reset),
      canTest && button("Start an experiment", () => isComplete() && startExperiment(draft, reset)),
      h("button.button.primary", { type: "button", onclick: save }, "Save"),
    ),
    isStale
      ? notice("Someone else has changed this placement. Discard your changes to see theirs.")
      : refusal && notice(inPageWords(refusal.message)),
    isRunning && ownRulesNotice(ofDraft.experiment.answer[0]),
  ];
}

function draftView() {
  const { versions, experiment } = ofDraft;
  if (!versions.answer) return problemNotice(versions.problem);
  const panel = (label, content, key = "") =>
    content && h("section.panel", { key: `${label} ${key}`, "aria-label": label }, content);
  const edition = `${draft.name} ${draft.edition}`;
  return [
    toolbar(),
    panel("Experiment", experiment.answer?.[0] && experimentSection(experiment.answer[0], update)),
    h(
      "div.editing",
      null,
      h(
        "div.column",
        null,
        panel(
          "Settings",
          settingsSection(draft, general.generations.answer?.generations ?? []),
          edition,
        ),
        panel("Rules", rulesSection(draft, picker), edition),
        panel("Browsers", browsersSection(draft, draw), edition),
      ),
      panel("Preview", preview.view(picker)),
    ),
    panel("Earnings", earningsSection(general.report.answer, draft.name)),
    panel(
      "Changes",
      versions.answer.versions[0] &&
        versionsSection(versions.answer, draft.name, adopt, showOlderVersions),
    ),
  ];
}

function draw() {
  const { answer, problem } = general.report;
  const served = answer?.placements.map(({ placement }) => placement) ?? [];
  const names = new Set([...(answer?.saved ?? []), ...served, ...(draft ? [draft.name] : [])]);
  const choice = (name) =>
    button(name, () => open(name), { key: name, "aria-pressed": String(name === draft?.name) });
  render(
    byId("placements"),
    isShown && adminGate(() => null),
    adminKey.value &&
      h(
        "div.merchandising",
        { tabindex: -1 },
        problemNotice(problem),
        answer && [
          h(
            "header.page-heading",
            null,
            h("h1", null, "Placements"),
            button([icon("plus"), "New placement"], create),
          ),
          h(
            "div.chips",
            { role: "group", "aria-label": "Choose a placement" },
            [...names].filter((name) => !NOT_NAMES.includes(name)).map(choice),
          ),
          draft ? draftView() : empty(INTRODUCTION),
        ],
      ),
  );
}
