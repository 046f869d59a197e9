// A placement as it is being edited, beside the version that it started from.

const EMPTY = { request: {}, rules: [], explore: 0, public: false, trust_browser_values: false };

export class Draft {
  /** The version that it started from, or 0 for a new placement. */
  version = 0;
  definition = structuredClone(EMPTY);
  /** It rises when the whole draft is replaced, so that its controls are made anew. */
  edition = 0;
  #base = EMPTY;
  #keys = new WeakMap();
  #nextKey = 0;
  #changed;

  /**
   * @param {string} name
   * @param {() => void} changed
   */
  constructor(name, changed) {
    this.name = name;
    this.#changed = changed;
  }

  get isEdited() {
    return JSON.stringify(this.definition) !== JSON.stringify(this.#base);
  }

  /** Whether an arm of an experiment can hold all its changes. */
  get isTestable() {
    const isKept = (name) => this.definition[name] === this.#base[name];
    return this.isEdited && ["public", "trust_browser_values"].every(isKept);
  }

  /** Whether browsers get it, as it was last saved. */
  get isPublished() {
    return this.#base.public;
  }

  /** @param {{ version: number } & typeof EMPTY | null} saved */
  startFrom(saved) {
    this.rebase(saved);
    this.discard();
  }

  /** Keeps the changes, and from now on counts them from `saved`. */
  rebase(saved) {
    const { request, rules, explore, public: isPublic, trust_browser_values } = saved ?? EMPTY;
    this.#base = { request, rules, explore, public: isPublic, trust_browser_values };
    this.version = saved?.version ?? 0;
  }

  discard() {
    this.definition = structuredClone(this.#base);
    this.edition += 1;
    this.#changed();
  }

  /** Sets a field of the definition, its request or a rule. `undefined` removes it. */
  set(part, name, value) {
    if (value === undefined) delete part[name];
    else part[name] = value;
    this.#changed();
  }

  /** What tells a rule from the others while they come and go. */
  keyOf(rule) {
    if (!this.#keys.has(rule)) this.#keys.set(rule, this.#nextKey++);
    return this.#keys.get(rule);
  }

  /** The arm of an experiment that makes this of the version that it started from. */
  asArm() {
    const [before, now] = [this.#base, this.definition];
    const differs = (one, other) => JSON.stringify(one) !== JSON.stringify(other);
    const names = Object.keys({ ...before.request, ...now.request });
    const changed = names.filter((name) => differs(before.request[name], now.request[name]));
    return {
      request: Object.fromEntries(changed.map((name) => [name, now.request[name] ?? null])),
      rules: differs(before.rules, now.rules) ? now.rules : undefined,
      explore: before.explore === now.explore ? undefined : now.explore,
    };
  }
}

/** What a rule still needs before the server can apply it, if anything. */
export function lackOf({ action, items, filter, factor }) {
  if (action === "pin" && !items?.length) return "an item";
  if (!filter && !items?.length) return "a condition or an item";
  if (action === "boost" && !(factor > 0)) return "a factor";
}

/** The server counts rules from 0, and the page from 1. */
export function inPageWords(message) {
  return message
    .replace(/rules\[(\d+)\]\./g, (_, at) => `Rule ${Number(at) + 1}: `)
    .replace("the placement's request.limit", "the number of items");
}

/** @param {string} name */
export const pathOf = (name) => `placements/${encodeURIComponent(name)}`;
