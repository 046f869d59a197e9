// Puts the served catalogue's own items and users in place of the OpenAPI document's made-up ones.

import { cardRoles, describe } from "../common/attributes.js";

/** They are sent by POST, and change nothing. */
const ONLY_READ = ["recommend", "recommend_batch", "public_recommend", "preview_placement"];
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
 * Only routes that read are changed, so that trying an example deletes or replaces nothing real.
 * @param {any} spec
 * @param {Samples} samples
 */
export function adaptExamples(spec, samples) {
  const adapt = adapter(samples);
  for (const [path, methods] of Object.entries(spec.paths)) {
    for (const [method, operation] of Object.entries(methods)) {
      if (method !== "get" && !ONLY_READ.includes(operation.operationId)) continue;
      for (const parameter of operation.parameters ?? []) {
        const isJob = path.startsWith("/v1/admin/jobs/") && parameter.name === "id";
        if (isJob) parameter.example = samples.generation ?? parameter.example;
        else if ("example" in parameter) parameter.example = adapt(parameter.example);
      }
      const body = operation.requestBody?.content["application/json"] ?? {};
      if (body.example) body.example = adapt(body.example);
      for (const example of Object.values(body.examples ?? {}))
        example.value = adapt(example.value);
    }
  }
}

/** @param {Samples} samples */
function adapter({ item, user, placement }) {
  const attribute = item && filterable(item);
  const texts = new Map([
    ["mug-1", item?.id],
    ["blue mug", item && describe(item).title.split(" ", SEARCHED_WORDS).join(" ")],
    ["title", item && (cardRoles(item).title ?? attribute)],
    ["price", attribute],
    ["u-17", user],
    ["home", placement],
  ]);
  const adaptEntry = ([name, value]) => {
    if (name !== "filter" || !item) return [name, adapt(value)];
    return [name, { [attribute]: [item[attribute]].flat()[0] }];
  };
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
