// An item's picture, over a pattern that stands in for one that is missing or fails to load.
// The pattern's shapes follow from the id, and its colours from the categories.

import { h } from "./dom.js";

const HUES = [292, 345, 28, 52, 82, 150, 185, 225, 258];
const [COLUMNS, ROWS] = [4, 2];
const SHAPES = [
  "M0 0h1a1 1 0 0 1-1 1z",
  "M0 0h1a1 1 0 0 1-1 1z",
  "M0 0h1a.5.5 0 0 1-1 0m0 .5h1a.5.5 0 0 1-1 0",
  "M0 0a1 1 0 0 1 1 1 1 1 0 0 1-1-1",
  "M.2.5a.3.3 0 0 0 .6 0 .3.3 0 0 0-.6 0",
  "M0 0h1L0 1z",
  "M0 1a1 1 0 0 1 1-1v.5a.5.5 0 0 0-.5.5z",
];

export function cover({ id, categories, picture }) {
  const random = seeded(id);
  const first = categories.length ? seeded(categories[0])(HUES.length) : random(HUES.length);
  const second =
    categories.length > 1 ? seeded(categories[1])(HUES.length) : (first + 1) % HUES.length;
  const tile = (_, at) => {
    const transform = `translate(${at % COLUMNS} ${Math.floor(at / COLUMNS)}) rotate(${random(4) * 90} .5 .5)`;
    return h("path", { d: SHAPES[random(SHAPES.length)], transform, "data-ink": random(4) });
  };
  const frame = { viewBox: `0 0 ${COLUMNS} ${ROWS}`, preserveAspectRatio: "xMidYMid slice" };
  const onload = (event) => event.target.classList.add("loaded");
  return h(
    "span.cover",
    { "aria-hidden": "true", css: { "--hue": HUES[first], "--second-hue": HUES[second] } },
    h("svg", frame, Array.from({ length: COLUMNS * ROWS }, tile)),
    picture &&
      h("img", {
        key: picture,
        alt: "",
        loading: "lazy",
        referrerpolicy: "no-referrer",
        onload,
        src: picture,
      }),
  );
}

/** Gives whole numbers under a bound, the same ones for the same text. */
function seeded(text) {
  let state = 0;
  const stir = (number) => {
    state = Math.imul(state ^ number, 0x9e3779b1);
    state ^= state >>> 15;
    return state >>> 0;
  };
  for (const character of text) stir(character.codePointAt(0));
  return (bound) => stir(1) % bound;
}
