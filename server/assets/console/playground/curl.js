// The playground's requests as commands for a POSIX shell.

import { apiNeedsKey } from "../common/api.js";
import { announce, byId, h, render } from "../common/dom.js";
import { icon } from "../common/icons.js";
import { button, heading } from "../common/parts.js";

const FEEDBACK_MILLISECONDS = 2000;

let commands = "";
let feedback = null;

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

function command(body) {
  const parts = [
    `curl ${quoted(new URL("v1/recommend", location.origin + location.pathname).href)}`,
    apiNeedsKey && '-H "authorization: Bearer $NEXTUP_API_KEY"',
    "-H 'content-type: application/json'",
    `-d ${quoted(JSON.stringify(body))}`,
  ];
  return parts.filter(Boolean).join(" \\\n  ");
}

export function drawCurl(bodies) {
  commands = bodies.map(command).join("\n\n");
  draw();
}

function draw() {
  const label = [icon(feedback ? "check" : "copy"), feedback ?? "Copy"];
  render(
    byId("request"),
    heading("Request", "The same, from a shell", button(label, copy)),
    h("pre.code", null, commands),
  );
}

async function copy() {
  try {
    await navigator.clipboard.writeText(commands);
    feedback = "Copied";
  } catch {
    // Over plain HTTP, only localhost has that interface.
    getSelection().selectAllChildren(byId("request").querySelector("pre"));
    feedback = document.execCommand("copy") ? "Copied" : "Selected";
  }
  announce(feedback);
  draw();
  setTimeout(() => {
    feedback = null;
    draw();
  }, FEEDBACK_MILLISECONDS);
}
