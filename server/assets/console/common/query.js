// A question to the server of which only the latest answer counts.

import { Problem } from "./api.js";

export class Query {
  /** The last good answer, which outlasts a problem. */
  answer = null;
  problem = null;
  isPending = false;
  #ask;
  #changed;
  #pause;
  #timer;
  #controller;

  /**
   * `ask(signal)` fetches, and `changed()` hears of each outcome. With `pause(answer)`, the
   * question is put again so many milliseconds later, while the tab is in view. Null ends that.
   */
  constructor({ ask, changed, pause = null }) {
    [this.#ask, this.#changed, this.#pause] = [ask, changed, pause];
  }

  /** Drops what is under way, and asks anew after `delay` milliseconds. */
  refresh(delay = 0) {
    this.stop();
    this.isPending = true;
    this.#timer = setTimeout(() => this.#run(), delay);
  }

  stop() {
    clearTimeout(this.#timer);
    this.#controller?.abort();
    this.isPending = false;
  }

  reset() {
    this.stop();
    this.answer = this.problem = null;
  }

  async #run() {
    const { signal } = (this.#controller = new AbortController());
    let [answer, problem] = [this.answer, null];
    try {
      answer = await this.#ask(signal);
    } catch (error) {
      if (!signal.aborted && !(error instanceof Problem)) throw error;
      problem = error;
    }
    if (signal.aborted) return;
    Object.assign(this, { answer, problem, isPending: false });
    if (this.#pause) this.#repeat();
    this.#changed();
  }

  #repeat() {
    const pause = this.#pause(this.answer);
    if (pause === null) return;
    this.#timer = setTimeout(() => (document.hidden ? this.#repeat() : this.#run()), pause);
  }
}
