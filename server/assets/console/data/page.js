// The page about the data: polls its figures while it is shown, and has each section drawn.

import { callAdmin } from "../common/api.js";
import { byId, h, render } from "../common/dom.js";
import { items } from "../common/items.js";
import { adminKey } from "../common/keys.js";
import { adminGate, problemNotice } from "../common/parts.js";
import { Query } from "../common/query.js";
import { users } from "../common/users.js";
import { daysSection, totalsSection } from "./charts.js";
import { importsSection } from "./imports.js";
import { summarySection } from "./summary.js";
import { UserEvents } from "./user-events.js";

let isShown = false;

const report = new Query({
  ask: (signal) => callAdmin("data", { signal }),
  pause: () => 5000,
  changed: draw,
});
const userEvents = new UserEvents(draw, () => report.refresh());

/** Gives the function that hears whether the page is shown, and what the address holds. */
export function setUpData() {
  adminKey.addEventListener("change", update);
  for (const source of [items, users]) source.addEventListener("change", draw);
  return (shown, params) => {
    isShown = shown;
    if (shown) userEvents.user = params.get("user") ?? "";
    update();
  };
}

function update() {
  if (!adminKey.value) report.reset();
  else if (isShown) report.refresh();
  else report.stop();
  userEvents.follow(isShown && Boolean(adminKey.value));
  draw();
}

function draw() {
  if (!isShown) return render(byId("data"));
  const { answer, problem } = report;
  const isOpening = !byId("data").querySelector(".panel.half");
  const panel = (label, content, kind = "") =>
    h(`section.panel${kind}`, { key: label, "aria-label": label, tabindex: -1 }, content);
  render(
    byId("data"),
    adminGate(() => null),
    adminKey.value &&
      h(
        "div.dashboard",
        null,
        h("header.page-heading", null, h("h1", null, "Data")),
        problemNotice(problem),
        answer && [
          h("section.summary", { "aria-label": "Summary" }, summarySection(answer)),
          panel("Items stored", totalsSection(answer.totals, "items", draw), ".half"),
          panel("Events stored", totalsSection(answer.totals, "events", draw), ".half"),
          panel("Events by day", daysSection(answer.census, draw)),
          panel("Imports", importsSection(answer.imports)),
          panel("A user's events", userEvents.view()),
        ],
      ),
  );
  if (isOpening && userEvents.user)
    byId("data").querySelector(".user-search")?.parentElement.scrollIntoView();
}
