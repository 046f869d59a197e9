// Operations: polls the admin routes while the page is shown, and has each section drawn.

import { callAdmin } from "../common/api.js";
import { byId, render } from "../common/dom.js";
import { adminKey } from "../common/keys.js";
import { Pager } from "../common/pager.js";
import { adminGate, problemNotice } from "../common/parts.js";
import { Query } from "../common/query.js";
import { readiness } from "../common/readiness.js";
import { reindex, train } from "./actions.js";
import { generationsSection } from "./generations.js";
import { isUnderWay, jobsSection } from "./jobs.js";
import { machinesSection } from "./machines.js";
import { fetchMemory, memorySection } from "./memory.js";
import { placementsSection } from "./placements.js";
import { statusSection } from "./status.js";

const LISTED_JOBS = 6;

let isShown = false;
let days = 30;
/** Whether the focus is to follow a change of key. */
let wantsFocus = false;

const pager = new Pager(() => queries.jobs.refresh());
const poll = (ask, pause) => new Query({ ask, pause, changed: draw });
const get = (path) => (signal) => callAdmin(path, { signal });
const queries = {
  status: poll(get("status"), () => 2000),
  jobs: poll(
    (signal) =>
      callAdmin(`jobs?limit=${LISTED_JOBS}${pager.cursor ? `&cursor=${pager.cursor}` : ""}`, {
        signal,
      }),
    (answer) => (answer?.jobs.some(isUnderWay) ? 700 : 2000),
  ),
  memory: poll(
    (signal) => fetchMemory(queries.memory.answer, signal),
    () => 2000,
  ),
  generations: poll(get("generations"), () => 2000),
  placements: poll(
    (signal) => callAdmin(`placements?days=${days}`, { signal }),
    () => 5000,
  ),
};

/** Gives the function that hears whether the page is shown. */
export function setUpOperations() {
  adminKey.addEventListener("change", update);
  byId("reindex").onclick = () => reindex(showJob);
  byId("train").onclick = () => train(showJob);
  byId("lock").onclick = () => {
    wantsFocus = true;
    adminKey.forget();
  };
  return (shown) => {
    isShown = shown;
    update();
  };
}

function update() {
  for (const query of Object.values(queries)) {
    if (!adminKey.value) query.reset();
    else if (isShown) query.refresh();
    else query.stop();
  }
  draw();
}

function refresh() {
  update();
  readiness.refresh();
}

/** A job that has just been queued is the first of the first page. */
function showJob() {
  pager.rewind();
  refresh();
  byId("jobs").scrollIntoView({ block: "nearest" });
}

function setDays(chosen) {
  days = chosen;
  queries.placements.refresh();
}

function draw() {
  const { status, jobs, memory, generations, placements } = queries;
  const kept = generations.answer?.generations;
  const given = () => (wantsFocus = true);
  render(byId("operations-gate"), isShown && adminGate(given));
  const isOpen = Boolean(status.answer || status.problem);
  byId("dashboard").hidden = !isOpen;

  // An outage fails every route, and is told once.
  const section = (id, { answer = null, problem = null }, view) => {
    const isNews = id === "status" || problem?.message !== status.problem?.message;
    render(byId(id), isNews && problemNotice(problem), answer && view(answer));
    byId(id).toggleAttribute("data-stale", Boolean(problem));
  };
  section("status", status, statusSection);
  section("jobs", jobs, (answer) => jobsSection(answer, { generations: kept, pager, refresh }));
  section("memory", memory, (answer) => memorySection(answer, draw));
  section("generations", generations, (answer) => generationsSection(answer, { refresh, showJob }));
  section("clicks", placements, (answer) => placementsSection(answer, kept ?? [], setDays));
  section("machines", status.problem ? {} : status, machinesSection);

  if (wantsFocus && (isOpen || !adminKey.value)) {
    wantsFocus = false;
    byId("operations")
      .querySelector(isOpen ? "h1" : "input")
      .focus();
  }
}
