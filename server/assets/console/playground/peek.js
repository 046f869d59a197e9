// The list may be below the screen's edge. A bar there then shows how it starts.

import { cover } from "../common/cover.js";
import { byId, h, render } from "../common/dom.js";
import { icon } from "../common/icons.js";

const SHOWN = 3;
/** Of the list, enough to see its heading and its first card. */
const VISIBLE_PIXELS = 150;

export function setUpPeek() {
  const [peek, results] = [byId("peek"), byId("results")];
  const onchange = (entries) => {
    const { isIntersecting, boundingClientRect } = entries.at(-1);
    peek.hidden = isIntersecting || boundingClientRect.top < 0;
  };
  const rootMargin = `0px 0px -${VISIBLE_PIXELS}px`;
  new IntersectionObserver(onchange, { rootMargin }).observe(results);
  peek.onclick = () => results.scrollIntoView();
}

/** @param {import("../common/items.js").ShownItem[] | undefined} items */
export function drawPeek(items) {
  const first = items?.slice(0, SHOWN) ?? [];
  render(
    byId("peek"),
    first.map(cover),
    h(
      "span.item-text",
      null,
      h("span.facts", null, "Up next"),
      h("span.title", null, first.map(({ title }) => title).join(" · ") || "No list. See why"),
    ),
    icon("chevron"),
  );
}
