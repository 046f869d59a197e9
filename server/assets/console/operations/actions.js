// What an operator can change. Each asks first, and calls `done` once the server has agreed.

import { callAdmin } from "../common/api.js";
import { confirmThen } from "../common/confirmation.js";
import { announce, h } from "../common/dom.js";
import { bytes } from "../common/format.js";
import { field, select } from "../common/parts.js";
import { PROTOCOLS } from "./evaluation.js";

/** @type {import("../common/wording.js").Rewording[]} */
const REINDEX_REWORDINGS = [
  [
    /^label must be/,
    () =>
      "A label has up to 64 letters, digits, dots, dashes and underscores, and is not a number.",
  ],
  [/^model: (.*)/, (fault) => `The model cannot be used: ${fault}.`],
];

const textField = (label, name, placeholder) =>
  field(
    label,
    h("input", {
      name,
      placeholder,
      autocomplete: "off",
      autocapitalize: "off",
      spellcheck: "false",
    }),
  );

const switchField = (label, name, checked) =>
  h("label.switch", null, h("input", { type: "checkbox", role: "switch", name, checked }), label);

async function queue(kind, body, done) {
  const job = await callAdmin(kind, { body });
  announce(`Job ${job.id} is queued`);
  done(job);
}

export function reindex(done) {
  const question = {
    title: "Re-index",
    text: "A job builds a new generation while the active one goes on serving.",
    verb: "Start",
    rewordings: REINDEX_REWORDINGS,
    fields: [
      textField("Label, which keeps the generation", "label", "None"),
      textField("Model: hf:OWNER/NAME or a folder", "model", "The same as now"),
      switchField("Activate when done (off for a canary)", "activate", true),
      switchField("Rebuild everything, inheriting nothing", "full", false),
    ],
  };
  confirmThen(question, (values) => {
    const text = (name) => values.get(name).trim() || undefined;
    const body = {
      label: text("label"),
      model: text("model"),
      keep_model: !text("model"),
      activate: values.has("activate"),
      full: values.has("full"),
    };
    return queue("reindex", body, done);
  });
}

export function train(done) {
  const question = {
    title: "Train a sequence model",
    text: "A job learns from the order of each user's events, within the memory budget. The model is used only if it improves the recommendations on events that it has not seen.",
    verb: "Start",
  };
  confirmThen(question, () => queue("train", {}, done));
}

export function evaluate({ id }, done) {
  const choices = PROTOCOLS.map(({ name }, at) => [at, name]);
  const question = {
    title: `Evaluate generation ${id}`,
    text: "A job hides some events, and measures how well each strategy foretells them. Serving is not affected.",
    verb: "Start",
    fields: field("What is to be foretold", select(choices, 0, { name: "protocol" })),
  };
  confirmThen(question, (values) => {
    const { task, split } = PROTOCOLS[values.get("protocol")];
    return queue("evaluate", { generation: id, task, split }, done);
  });
}

export function cancelJob({ id }, done) {
  const question = {
    title: `Cancel job ${id}?`,
    text: "Serving is not affected, and what the job has encoded is kept for the next one.",
    verb: "Cancel job",
    dismissal: "Let it run",
  };
  confirmThen(question, async () => {
    await callAdmin(`jobs/${id}/cancel`, { body: {} });
    announce(`Job ${id} is canceled`);
    done();
  });
}

/** What activating a generation is called, in short and in full. */
export function activationWords({ id, was_active: wasActive }, active) {
  return wasActive && id < active?.id
    ? { verb: "Roll back", phrase: `Roll back to generation ${id}`, isRollback: true }
    : { verb: "Activate", phrase: `Activate generation ${id}`, isRollback: false };
}

export function activate(generation, active, done) {
  const { id, comparison } = generation;
  const { verb, phrase, isRollback } = activationWords(generation, active);
  const sentences = [
    `It answers every request from now on${active ? `, in place of generation ${active.id}` : ""}.`,
    comparison?.outcome === "worse" &&
      "Its quality check found it worse than the generation before.",
    isRollback &&
      "After a rollback, automatic builds are not activated until you re-index or activate a newer generation.",
  ];
  confirmThen(
    { title: `${phrase}?`, text: sentences.filter(Boolean).join(" "), verb },
    async () => {
      await callAdmin(`generations/${id}/activate`, { body: {} });
      announce(`Generation ${id} is active`);
      done();
    },
  );
}

export function deleteGeneration({ id, label, disk_bytes: size }, done) {
  const failing = label ? ` Requests that name “${label}” will fail.` : "";
  const question = {
    title: `Delete generation ${id}?`,
    text: `Its files, of ${bytes(size)}, are removed, and you cannot go back to it.${failing}`,
    verb: "Delete",
    destroys: true,
  };
  confirmThen(question, async () => {
    await callAdmin(`generations/${id}`, { method: "DELETE" });
    announce(`Generation ${id} is deleted`);
    done();
  });
}
