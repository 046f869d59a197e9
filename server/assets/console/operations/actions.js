// What an operator can change. Each asks first, and calls `done` once the server has agreed.

import { callAdmin } from "../common/api.js";
import { confirmThen } from "../common/confirmation.js";
import { announce, h } from "../common/dom.js";

const textField = (label, name, placeholder) =>
  h(
    "label.field",
    null,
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

export function reindex(done) {
  const question = {
    title: "Re-index",
    text: "A job builds a new generation while the active one goes on serving.",
    verb: "Start",
    fields: [
      textField("Label, which keeps the generation", "label", "None"),
      textField("Model: hf:OWNER/NAME or a folder", "model", "The same as now"),
      switchField("Activate when done (off for a canary)", "activate", true),
      switchField("Rebuild everything, inheriting nothing", "full", false),
    ],
  };
  confirmThen(question, async (values) => {
    const text = (name) => values.get(name).trim() || undefined;
    const body = {
      label: text("label"),
      model: text("model"),
      keep_model: !text("model"),
      activate: values.has("activate"),
      full: values.has("full"),
    };
    const job = await callAdmin("reindex", { body });
    announce(`Job ${job.id} is queued`);
    done();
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
      "After a rollback, automatic builds are not activated until you re-index by hand.",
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
