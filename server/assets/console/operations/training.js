// What a training job has learnt: its loss after each pass, and whether the model is used.

import { chart, roundAxis } from "../common/chart.js";
import { h } from "../common/dom.js";
import { counted } from "../common/format.js";
import { notice } from "../common/parts.js";
import { reworded } from "../common/wording.js";

const CURVES = [
  { name: "Trained on", key: "loss" },
  { name: "Held out", key: "held_out_loss" },
];

export function trainingView({ training: { likes, passes, verdict }, activated }) {
  return [
    verdict && notice(reworded(verdict), activated ? "good" : "accent"),
    passes.length > 0 && lossCurve(passes),
    likes > 0 && h("p.fine-print", null, `It learns from ${counted(likes, "like")}.`),
  ];
}

function lossCurve(passes) {
  const [last, end] = [passes.at(-1), Math.max(passes.length, 2)];
  const frame = {
    ...roundAxis(Math.max(...passes.flatMap((pass) => CURVES.map(({ key }) => pass[key]))), 0.1),
    label: `The loss over ${counted(passes.length, "pass", "passes")}. On held-out events it goes from ${passes[0].held_out_loss.toFixed(2)} to ${last.held_out_loss.toFixed(2)}`,
    start: 1,
    end,
    formatY: (loss) => String(Number(loss.toFixed(2))),
    labelsX: /** @type {[number, string][]} */ ([1, end].map((pass) => [pass, `Pass ${pass}`])),
  };
  const plot = ({ x, y }) =>
    CURVES.map(({ name, key }) => {
      const points = passes.map((pass, at) => `${x(at + 1)},${y(pass[key])}`);
      return h("path.edge", { "data-series": name, d: `M${points.join(" ")}h0` });
    });
  const entry = ({ name, key }) =>
    h("div", { "data-series": name }, h("dt", null, name), h("dd", null, last[key].toFixed(3)));
  return h(
    "div.curve",
    null,
    chart(frame, plot),
    h(
      "div.legend",
      { "data-style": "line" },
      h("h3", null, "The loss after the last pass. Lower is better"),
      h("dl", null, CURVES.map(entry)),
    ),
  );
}
