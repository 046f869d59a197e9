// A button that copies a block of code.

import { announce } from "./dom.js";
import { icon } from "./icons.js";
import { button } from "./parts.js";

const FEEDBACK_MILLISECONDS = 2000;

/** @type {{ code: string, words: string } | null} */
let feedback = null;

/**
 * It stands in a header, and the `pre` with the code comes after that.
 * @param {string} code
 * @param {() => void} redraw
 */
export function copyButton(code, redraw) {
  const copy = async ({ currentTarget }) => {
    const block = currentTarget.closest("header").parentElement.querySelector("pre");
    feedback = { code, words: (await write(code, block)) ? "Copied" : "Selected" };
    announce(feedback.words);
    redraw();
    setTimeout(() => {
      feedback = null;
      redraw();
    }, FEEDBACK_MILLISECONDS);
  };
  const words = feedback?.code === code && feedback.words;
  return button([icon(words ? "check" : "copy"), words || "Copy"], copy);
}

async function write(code, block) {
  try {
    await navigator.clipboard.writeText(code);
    return true;
  } catch {
    // Over plain HTTP, only localhost has that interface.
    getSelection().selectAllChildren(block);
    return document.execCommand("copy");
  }
}
