// Answers that a page asks for while it draws. It is told to draw again once one has come.

import { Problem } from "./api.js";

const RETRY_MILLISECONDS = 5000;
const MOST_ENTRIES = 2000;

/** @template T */
export class Cache extends EventTarget {
  /** @type {Map<string, { value: T | undefined, until: number }>} */
  #entries = new Map();
  #fetch;
  #milliseconds;

  /**
   * @param {(key: string) => Promise<T>} fetch
   * @param {number} milliseconds How long an answer is fresh.
   */
  constructor(fetch, milliseconds) {
    super();
    [this.#fetch, this.#milliseconds] = [fetch, milliseconds];
  }

  /**
   * `undefined` until the first answer has come.
   * @param {string} key
   */
  get(key) {
    const entry = this.#entries.get(key);
    if (!entry || entry.until < Date.now()) this.#load(key, entry?.value);
    return entry?.value;
  }

  /**
   * @param {string} key
   * @param {T | undefined} value
   */
  set(key, value, milliseconds = this.#milliseconds) {
    this.#entries.delete(key);
    this.#entries.set(key, { value, until: Date.now() + milliseconds });
    if (this.#entries.size > MOST_ENTRIES) this.#entries.delete(this.#entries.keys().next().value);
  }

  /**
   * @param {string} key
   * @param {T | undefined} earlier
   */
  async #load(key, earlier) {
    this.set(key, earlier, Infinity);
    try {
      this.set(key, await this.#fetch(key));
      this.dispatchEvent(new Event("change"));
    } catch (problem) {
      if (!(problem instanceof Problem)) throw problem;
      this.set(key, earlier, RETRY_MILLISECONDS);
    }
  }
}
