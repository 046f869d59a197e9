// The kinds of list, under the names that the manual gives them.

/**
 * @typedef {object} Strategy
 * @property {string} value In an address. All but `again` are also the API's `strategy`.
 * @property {string} name
 * @property {string} about
 * @property {Record<string, any>} request
 * @property {boolean} [takesText]
 * @property {string} [needs] It is offered only if the generation has this.
 */

/** Without the fallback, a list has nothing but what its name promises. */
const alone = (strategy) => ({ value: strategy, request: { strategy, fallback: false } });

/** @type {Strategy[]} */
export const STRATEGIES = [
  {
    value: "auto",
    request: {},
    name: "For you",
    about: "Blends every signal, with weights that are learnt from your events.",
    takesText: true,
  },
  {
    ...alone("model"),
    name: "Similar",
    about: "Goes by the model alone. For a text model, that is how alike the items' texts are.",
    takesText: true,
  },
  {
    ...alone("visual"),
    name: "Lookalikes",
    about: "Goes by the items' pictures alone.",
    needs: "pictures",
  },
  {
    ...alone("together"),
    name: "Bought together",
    about: "What most often shares a basket with the history's items.",
  },
  {
    value: "again",
    request: { only_seen: true },
    name: "Buy again",
    about: "The history's own items, by how often, how lately and how regularly they came.",
  },
  {
    value: "popular",
    request: { strategy: "popular" },
    name: "Trending",
    about: "What has the most events lately. The list is renewed every few seconds.",
  },
  {
    ...alone("behavior"),
    name: "Chosen next",
    about: "What other people went on to after the history's items.",
  },
  {
    ...alone("sequence"),
    name: "Predicted next",
    about: "Goes by the trained sequence model alone, which reads the history in order.",
    needs: "sequence",
  },
];

/** @param {string} value */
export const strategyOf = (value) =>
  STRATEGIES.find((strategy) => strategy.value === value) ?? STRATEGIES[0];

/**
 * @param {Record<string, boolean> | undefined} has
 * @param {string} chosen It stays on offer, even if it cannot work.
 */
export const strategiesOnOffer = (has, chosen) =>
  STRATEGIES.filter(({ needs, value }) => !needs || has?.[needs] || value === chosen);
