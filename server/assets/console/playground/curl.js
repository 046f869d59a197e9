// The playground's requests as commands for a POSIX shell.

import { apiNeedsKey } from "../common/api.js";
import { copyButton } from "../common/copy.js";
import { byId, h, render } from "../common/dom.js";
import { heading } from "../common/parts.js";

let commands = "";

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
  render(
    byId("request"),
    heading("Request", "The same, from a shell", copyButton(commands, draw)),
    h("pre.code", null, commands),
  );
}
