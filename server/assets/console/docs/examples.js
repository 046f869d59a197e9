// Puts the served catalogue's own items and users in place of the OpenAPI document's made-up ones.

import { cardRoles, describe } from "../common/attributes.js";

/** They are sent by POST, and change nothing. */
const ONLY_READ = ["recommend", "recommend_batch", "public_recommend", "preview_placement"];
/** For the routes that change something, in place of ids that a server may well have. */
const MADE_UP = new Map(
  Object.entries({
    "mug-1": "example-item",
    "u-17": "example-user",
    "visitor-8c1f": "example-visitor",
    home: "example-placement",
    "more-variety": "example-experiment",
    1: "example-generation",
  }),
);
const NO_JOB = 0;
const LONGEST_VALUE = 60;
const SEARCHED_WORDS = 3;

/**
 * @typedef {object} Samples Each is missing if it is not known.
 * @property {Record<string, any>} [item]
 * @property {string} [user]
 * @property {number} [generation]
 * @property {string} [placement] A saved one.
 */

/**
 * Routes that read get real ids. The others get ids that name nothing, so that their examples
 * delete or replace nothing real.
 * @param {any} spec
 * @param {Samples} samples
 */
export function adaptExamples(spec, samples) {
  const [real, madeUp] = [realAdapter(samples), adapter(MADE_UP)];
  for (const [path, methods] of Object.entries(spec.paths)) {
    for (const [method, operation] of Object.entries(methods)) {
      const onlyReads = method === "get" || ONLY_READ.includes(operation.operationId);
      const adapt = onlyReads ? real : madeUp;
      for (const parameter of operation.parameters ?? []) {
        const isJob = path.startsWith("/v1/admin/jobs/") && parameter.name === "id";
        if (isJob)
          parameter.example = onlyReads ? (samples.generation ?? parameter.example) : NO_JOB;
        else if ("example" in parameter) parameter.example = adapt(parameter.example);
      }
      const body = operation.requestBody?.content["application/json"] ?? {};
      if (body.example) body.example = adapt(body.example);
      for (const example of Object.values(body.examples ?? {}))
        example.value = adapt(example.value);
    }
  }
  for (const schema of Object.values(spec.components.schemas))
    if (schema.examples) schema.examples = madeUp(schema.examples);
}

/** @param {Samples} samples */
function realAdapter({ item, user, placement }) {
  const attribute = item && filterable(item);
  const texts = new Map([
    ["mug-1", item?.id],
    ["blue mug", item && describe(item).title.split(" ", SEARCHED_WORDS).join(" ")],
    ["title", item && (cardRoles(item).title ?? attribute)],
    ["price", attribute],
    ["u-17", user],
    ["home", placement],
  ]);
  return adapter(texts, item && { [attribute]: [item[attribute]].flat()[0] });
}

/**
 * Gives a function that replaces these texts in an example, and its filter if one is given.
 * @param {Map<string, string | undefined>} texts
 * @param {object} [filter]
 */
function adapter(texts, filter) {
  const adaptEntry = ([name, value]) => [name, name === "filter" && filter ? filter : adapt(value)];
  const adapt = (value) => {
    if (Array.isArray(value)) return value.map(adapt);
    if (typeof value !== "object" || value === null) return texts.get(value) ?? value;
    return Object.fromEntries(Object.entries(value).map(adaptEntry));
  };
  return adapt;
}

/**
 * An attribute whose value other items are likely to share.
 * @param {Record<string, any>} item
 */
function filterable(item) {
  const first = (name) => [item[name]].flat()[0];
  const names = Object.keys(item).filter(
    (name) => first(name) != null && String(first(name)).length <= LONGEST_VALUE,
  );
  const others = names.filter((name) => !["id", "aliases", cardRoles(item).title].includes(name));
  const [category] = describe(item).categories;
  return others.find((name) => first(name) === category) ?? others[0] ?? "id";
}
