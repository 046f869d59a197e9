// Placements: chooses one, keeps its draft, and has each section drawn.

import { Problem, callAdmin } from "../common/api.js";
import { confirmThen } from "../common/confirmation.js";
import { announce, byId, h, render } from "../common/dom.js";
import { icon } from "../common/icons.js";
import { adminKey } from "../common/keys.js";
import { adminGate, badge, button, empty, field, notice, problemNotice } from "../common/parts.js";
import { Query } from "../common/query.js";
import { Draft, inPageWords, pathOf } from "./draft.js";
import { rulesSection, settingsSection } from "./editor.js";
import { experimentOf, experimentSection, startExperiment } from "./experiment.js";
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

/** Gives the function that hears whether the page is shown. */
export function setUpPlacements() {
  adminKey.addEventListener("change", update);
  addEventListener("beforeunload", (event) => draft?.isEdited && event.preventDefault());
  return (shown) => {
    isShown = shown;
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

async function fetchVersions(signal) {
  const isSaved = draft.version > 0 || general.report.answer?.saved.includes(draft.name);
  return isSaved ? callAdmin(`${pathOf(draft.name)}/versions`, { signal }) : { versions: [] };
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
    refusal = null;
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

async function save() {
  const { name, definition, version } = draft;
  try {
    adopt(await callAdmin(pathOf(name), { method: "PUT", body: definition, version }));
    announce("The placement is live");
  } catch (problem) {
    if (!(problem instanceof Problem)) throw problem;
    if (draft.name === name) refusal = problem;
    update();
  }
}

function adopt(saved) {
  if (saved.name !== draft.name) return;
  ofDraft.versions.answer = {
    versions: [{ ...saved, created_at: saved.updated_at, definition: saved }],
  };
  draft.startFrom(saved);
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
  const canTest = draft.isEdited && draft.version > 0 && !isRunning && !isStale;
  return [
    h(
      "header.page-heading.toolbar",
      null,
      h("h2", null, draft.name, " ", badge(...state)),
      draft.version > 0 && !draft.isEdited && button("Delete", remove),
      draft.isEdited && button("Discard changes", reset),
      canTest && button("Start an experiment", () => startExperiment(draft, reset)),
      (draft.isEdited || !draft.version) &&
        h("button.button.primary", { type: "button", onclick: save }, "Save"),
    ),
    isStale
      ? notice("Someone else has changed this placement. Discard your changes to see theirs.")
      : refusal && notice(inPageWords(refusal.message)),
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
      ),
      panel("Preview", preview.view(picker)),
    ),
    panel("Earnings", earningsSection(general.report.answer, draft.name)),
    panel(
      "Changes",
      versions.answer.versions[0] && versionsSection(versions.answer, draft.name, adopt),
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
