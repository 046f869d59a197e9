/** Makes a call, and tries it again where that is safe. */

import { valueOf } from "./answers.js";
import { NextupError } from "./errors.js";
import { encode, queryString } from "./values.js";

export interface CallOptions {
  /** For each try. It is 30,000 by default. */
  timeoutMs?: number | undefined;
  /** The tries after the first. It is 3 by default. */
  retries?: number | undefined;
  /** Ends calls and waits, which then reject with its reason. */
  signal?: AbortSignal | undefined;
}

export interface Settings {
  url: string;
  headers: Record<string, string>;
  fetch: typeof fetch | undefined;
  timeoutMs: number;
  retries: number;
  signal: AbortSignal | undefined;
}

interface Call {
  /** A string is JSON already. */
  body?: object | string;
  query?: object;
  /** It is tried again only if it certainly had no effect. */
  once?: boolean;
  ifVersion?: number | undefined;
  /** The result of a deletion whose first answer was lost. */
  ifGone?: object;
  asText?: boolean;
}

/** Undefined stands for no answer at all. */
const PASSING_STATUSES = [undefined, 408, 429, 502, 503, 504];
/** With these of Node's codes, there was no connection. */
const NOT_SENT = ["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN", "UND_ERR_CONNECT_TIMEOUT"];
const FIRST_PAUSE_MS = 250;
const MOST_BACKOFF_MS = 8000;
/** If the server asks for a longer wait, the caller decides. */
const MOST_RETRY_AFTER_MS = 60_000;
/** A timer that is set for longer fires at once. */
const MOST_TIMER_MS = 2 ** 31 - 1;

export class Transport {
  constructor(readonly settings: Settings) {
    if (!(settings.timeoutMs > 0 && settings.retries >= 0)) {
      throw new RangeError("timeoutMs must be over 0, and retries 0 or more");
    }
  }

  async call<T>(method: string, path: string, call: Call = {}): Promise<T> {
    const headers = { ...this.settings.headers };
    const body = typeof call.body === "object" ? encode(call.body) : call.body;
    if (body !== undefined) headers["content-type"] = "application/json";
    if (call.ifVersion !== undefined) headers["if-match"] = `"${call.ifVersion}"`;
    const target = path + queryString(call.query ?? {});
    let mayBeDone = false;
    for (let attempt = 0; ; attempt++) {
      try {
        return (await this.#try(target, { method, headers, body }, call.asText ?? false)) as T;
      } catch (error) {
        if (!(error instanceof NextupError)) throw error;
        if (mayBeDone && call.ifGone && error.code === "not_found") return call.ifGone as T;
        mayBeDone ||= error.status !== 429 && !NOT_SENT.includes(rootOf(error)?.code ?? "");
        const asked = error.retryAfterMs ?? 0;
        const isWorthIt = isPassing(error) && asked <= MOST_RETRY_AFTER_MS;
        if (!isWorthIt || attempt >= this.settings.retries || (call.once && mayBeDone)) throw error;
        const backoff = Math.min(FIRST_PAUSE_MS * 2 ** attempt, MOST_BACKOFF_MS);
        await this.pause(asked + backoff * (0.5 + Math.random() / 2));
      }
    }
  }

  async *pages<T>(path: string, entries: string, query: object = {}): AsyncGenerator<T, void> {
    let cursor: unknown;
    do {
      const call = { query: { ...query, cursor } };
      const page = await this.call<Record<string, unknown>>("GET", path, call);
      yield* page[entries] as T[];
      cursor = page.next_cursor;
    } while (typeof cursor === "string");
  }

  async pause(ms: number): Promise<void> {
    const alarm = this.#alarm(ms);
    await new Promise((wake) => alarm.signal.addEventListener("abort", wake));
    alarm.clear();
    this.settings.signal?.throwIfAborted();
  }

  async #try(target: string, request: RequestInit, asText: boolean): Promise<unknown> {
    const { url, timeoutMs, signal, fetch: send = fetch } = this.settings;
    const alarm = this.#alarm(timeoutMs);
    let response, text;
    try {
      // Following a redirect could turn a write into a GET.
      response = await send(url + target, { ...request, redirect: "manual", signal: alarm.signal });
      text = await response.text();
    } catch (cause) {
      signal?.throwIfAborted();
      if (alarm.signal.aborted) {
        throw new NextupError("timeout", `${url} did not answer in ${timeoutMs} ms`, { cause });
      }
      const root = rootOf(cause);
      const detail = `the connection to ${url} failed: ${root?.message || root?.code}`;
      throw new NextupError("connection", detail, { cause });
    } finally {
      alarm.clear();
    }
    return valueOf(response, text, asText);
  }

  /** A signal that fires after `ms`, or with the caller's. */
  #alarm(ms: number): { signal: AbortSignal; clear: () => void } {
    const { signal } = this.settings;
    signal?.throwIfAborted();
    const controller = new AbortController();
    const ring = () => controller.abort();
    const timer = setTimeout(ring, Math.min(ms, MOST_TIMER_MS));
    signal?.addEventListener("abort", ring);
    const clear = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", ring);
    };
    return { signal: controller.signal, clear };
  }
}

/** Whether the same call may succeed later. */
export function isPassing(error: unknown): boolean {
  return error instanceof NextupError && PASSING_STATUSES.includes(error.status);
}

/** fetch says only "fetch failed", and has the reason as its cause. */
function rootOf(error: unknown): { code?: string; message?: string } | undefined {
  const cause = (error as Error | undefined)?.cause;
  return cause ? rootOf(cause) : (error as Error | undefined);
}
