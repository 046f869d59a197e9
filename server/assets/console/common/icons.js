// Line icons on a grid of 20.

import { h, render } from "./dom.js";

const PATHS = {
  alert: "M10 2.5a7.5 7.5 0 1 0 0 15 7.5 7.5 0 0 0 0-15M10 6.5v4M10 13.5v.01",
  check: "m4.5 10.5 3.5 3.5 7.5-8",
  chevron: "m8 5 5 5-5 5",
  close: "m5.5 5.5 9 9m0-9-9 9",
  copy: "M9 7h6a2 2 0 0 1 2 2v6a2 2 0 0 1-2 2H9a2 2 0 0 1-2-2V9a2 2 0 0 1 2-2M3 12V5a2 2 0 0 1 2-2h7",
  dislike:
    "M13.5 3.5H17v8h-3.5v-8H6a1.5 1.5 0 0 0-1.5 1.2l-1.3 5.5A1.5 1.5 0 0 0 4.7 12H8.5L8 15a1.8 1.8 0 0 0 2.3 2l3.2-5.5",
  filter: "M3 5.5h14M5.5 10h9M8 14.5h4",
  train: "M3 3.5v13h14M6 6c1.5 5 4 7 10.5 7.5",
  trash: "M4 6h12M8 6V3.5h4V6M5.5 6l.7 9.2a1.5 1.5 0 0 0 1.5 1.3h4.6a1.5 1.5 0 0 0 1.5-1.3l.7-9.2",
  user: "M10 3.5a3 3 0 1 0 0 6 3 3 0 0 0 0-6M4 16.5c.5-3 3-4.3 6-4.3s5.5 1.3 6 4.3",
  lock: "M6 9h8a2 2 0 0 1 2 2v4a2 2 0 0 1-2 2H6a2 2 0 0 1-2-2v-4a2 2 0 0 1 2-2M6.5 9V6.5a3.5 3.5 0 0 1 7 0V9",
  plus: "M10 4.5v11M4.5 10h11",
  quote:
    "M5 3.5h10a2 2 0 0 1 2 2V12a2 2 0 0 1-2 2H9.5L6 17v-3H5a2 2 0 0 1-2-2V5.5a2 2 0 0 1 2-2M6.5 7.2h7M6.5 10.3h4",
  refresh: "M16.3 11.5a6.5 6.5 0 1 1-1.5-5.9l1.7 1.9M16.5 3.5v4h-4",
  search: "M9 3.5a5.5 5.5 0 1 0 0 11 5.5 5.5 0 0 0 0-11m4 9.5 4 4",
};

export function icon(name) {
  return h(
    "svg.icon",
    { viewBox: "0 0 20 20", "aria-hidden": "true" },
    h("path", { d: PATHS[name] }),
  );
}

/** Gives the elements of index.html the icons that they name. */
export function drawStaticIcons() {
  for (const element of document.querySelectorAll("[data-icon]")) {
    const holder = document.createElement("span");
    render(holder, icon(element.getAttribute("data-icon")));
    element.prepend(holder.firstChild);
  }
}
