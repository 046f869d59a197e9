/** The client, with the routes for recommendations, items, events and users. */

import { randomUUID } from "node:crypto";
import { Admin } from "./admin.js";
import type * as api from "./schema.js";
import { type CallOptions, isPassing, Transport } from "./transport.js";
import { type Rows, Upload } from "./upload.js";
import { segment } from "./values.js";

export interface ClientOptions extends CallOptions {
  /** The API key, or the admin key. */
  key?: string | undefined;
  /** For every request. */
  headers?: Record<string, string> | undefined;
  /** In place of the global one. */
  fetch?: typeof fetch | undefined;
}

export interface PageOptions {
  pageSize?: number | undefined;
}

/** Calls one server. */
export class Client {
  /** The routes under /v1/admin. */
  readonly admin: Admin;
  readonly #http: Transport;

  constructor(url: string | URL = "http://127.0.0.1:8080", options: ClientOptions = {}) {
    const { timeoutMs = 30_000, retries = 3, signal, fetch } = options;
    const headers = headersOf(options);
    this.#http = new Transport({ url: baseOf(url), headers, timeoutMs, retries, signal, fetch });
    this.admin = new Admin(this.#http);
  }

  /** A client with other limits, or with a signal. */
  withOptions(options: CallOptions): Client {
    const own = this.#http.settings;
    const { timeoutMs = own.timeoutMs, retries = own.retries, signal = own.signal } = options;
    return new Client(own.url, { ...own, timeoutMs, retries, signal });
  }

  async recommend(request: api.RecommendRequest = {}): Promise<api.RecommendResponse> {
    return this.#http.call("POST", "/v1/recommend", { body: request });
  }

  /** A request that fails has `{ error: problem }` in its place. */
  async recommendBatch(
    requests: api.RecommendRequest[],
    options: Omit<api.Batch, "requests"> = {},
  ): Promise<api.BatchResponse> {
    return this.#http.call("POST", "/v1/recommend/batch", { body: { requests, ...options } });
  }

  async similar(
    item: api.Name,
    request: api.RecommendRequest = {},
  ): Promise<api.RecommendResponse> {
    return this.#http.call("GET", `/v1/items/${segment(item)}/similar`, { query: request });
  }

  async search(words: string, options: { limit?: number } = {}): Promise<api.SearchResult> {
    return this.#http.call("GET", "/v1/search", { query: { q: words, ...options } });
  }

  /** How many items pass the filter, and their commonest values of the attribute. */
  async facets(
    query: { attribute?: string; filter?: object; limit?: number } = {},
  ): Promise<api.Facets> {
    return this.#http.call("GET", "/v1/facets", { query });
  }

  /** What the served generation can go on. */
  async capabilities(): Promise<api.Capabilities> {
    return this.#http.call("GET", "/v1/capabilities");
  }

  async getItem(item: api.Name): Promise<api.Item> {
    return this.#http.call("GET", `/v1/items/${segment(item)}`);
  }

  listItems({ pageSize }: PageOptions = {}): AsyncGenerator<api.Item, void> {
    return this.#http.pages("/v1/items", "items", { limit: pageSize });
  }

  /** Adds or replaces whole items, in as many batches as it takes. */
  async putItems<Item extends { id: api.Name }>(items: Rows<Item>): Promise<api.Written> {
    const send = (body: string) => this.#http.call<api.Written>("PUT", "/v1/items", { body });
    const totals = { added: 0, replaced: 0, unchanged: 0 };
    const upload = new Upload<Item, api.Written>(send, totals, this.#http.settings.signal);
    return upload.run(items, (item) => ({ ...item }));
  }

  /** Sets attributes. Null removes one. */
  async patchItem(
    item: api.Name,
    changes: Record<string, api.Attribute | Date>,
  ): Promise<api.Item> {
    return this.#http.call("PATCH", `/v1/items/${segment(item)}`, { body: changes });
  }

  async deleteItem(item: api.Name): Promise<api.DeletedString> {
    const ifGone = { id: String(item), deleted: true };
    return this.#http.call("DELETE", `/v1/items/${segment(item)}`, { ifGone });
  }

  /** For a model that is a table, by default the active generation's. */
  async putVectors(
    vectors: Rows<api.ItemVector>,
    query: { generation?: api.Name } = {},
  ): Promise<api.VectorsWritten> {
    const send = (body: string) =>
      this.#http.call<api.VectorsWritten>("PUT", "/v1/vectors", { body, query });
    const totals = { stored: 0, unchanged: 0, without_item: 0, waiting: 0 };
    const { signal } = this.#http.settings;
    const upload = new Upload<api.ItemVector, api.VectorsWritten>(send, totals, signal);
    return upload.run(vectors, (vector) => ({ ...vector }));
  }

  /** The item gets its row of the table back, if it has one. */
  async deleteVector(
    item: api.Name,
    query: { generation?: api.Name } = {},
  ): Promise<api.DeletedString> {
    const ifGone = { id: String(item), deleted: true };
    return this.#http.call("DELETE", `/v1/vectors/${segment(item)}`, { query, ifGone });
  }

  /** Stores events, in as many batches as it takes. A retry doubles none of them. */
  async addEvents(events: Rows<api.NewEvent>): Promise<api.Added> {
    const send = (body: string) => this.#http.call<api.Added>("POST", "/v1/events", { body });
    const totals = { added: 0, duplicates: 0, erased: 0 };
    const upload = new Upload<api.NewEvent, api.Added>(send, totals, this.#http.settings.signal);
    return upload.run(events, withId);
  }

  /** The ids of those who have events, in order. */
  listUsers({ prefix, pageSize }: PageOptions & { prefix?: string } = {}): AsyncGenerator<
    string,
    void
  > {
    return this.#http.pages("/v1/users", "users", { prefix, limit: pageSize });
  }

  /** A user's events, by default oldest first. */
  listEvents(
    user: api.Name,
    { newestFirst, pageSize }: PageOptions & { newestFirst?: boolean } = {},
  ): AsyncGenerator<api.Event, void> {
    const query = { newest_first: newestFirst, limit: pageSize };
    return this.#http.pages(`/v1/users/${segment(user)}`, "events", query);
  }

  /** Gives a visitor's events to a user who has logged in. */
  async mergeUser(user: api.Name, { visitor }: { visitor: api.Name }): Promise<api.Merged> {
    return this.#http.call("POST", `/v1/users/${segment(user)}/merge`, { body: { from: visitor } });
  }

  async eraseUser(user: api.Name): Promise<api.Erased> {
    return this.#http.call("DELETE", `/v1/users/${segment(user)}`);
  }

  /** A token for the browser of a user who has logged in. `expires_in` is in seconds. */
  async createToken(user: api.Name, request: api.TokenRequest = {}): Promise<api.UserToken> {
    return this.#http.call("POST", `/v1/users/${segment(user)}/token`, { body: request });
  }

  /** It is not tried again. */
  async livez(): Promise<api.Health> {
    return this.withOptions({ retries: 0 }).#http.call("GET", "/livez");
  }

  /** Fails with `not_ready` until the server can recommend. It is not tried again. */
  async readyz(): Promise<api.Health> {
    return this.withOptions({ retries: 0 }).#http.call("GET", "/readyz");
  }

  /** Once the time is up, it fails with the last error. */
  async waitUntilReady({ timeoutMs = 600_000 }: { timeoutMs?: number } = {}): Promise<api.Health> {
    const deadline = performance.now() + timeoutMs;
    for (;;) {
      const left = Math.max(deadline - performance.now(), 1000);
      const forOneTry = Math.min(left, this.#http.settings.timeoutMs);
      try {
        return await this.withOptions({ timeoutMs: forOneTry }).readyz();
      } catch (error) {
        if (!isPassing(error) || performance.now() >= deadline) throw error;
      }
      await this.#http.pause(250);
    }
  }

  /** In the text format of Prometheus. */
  async metrics(): Promise<string> {
    return this.#http.call("GET", "/metrics", { asText: true });
  }

  async openapi(): Promise<Record<string, unknown>> {
    return this.#http.call("GET", "/openapi.json");
  }
}

/** By its id, the server knows an event when it is sent again. */
function withId(event: api.NewEvent): api.NewEvent {
  const isMissing = event.id === undefined || event.id === null || Number.isNaN(event.id);
  return { ...event, id: isMissing ? `nextup-${randomUUID().replaceAll("-", "")}` : event.id };
}

function baseOf(url: string | URL): string {
  const isPlain = /^https?:\/\/[^/?#@]+(\/[^?#]*)?$/i.test(String(url));
  if (!isPlain) throw new TypeError("the URL must be like http://HOST:PORT or https://HOST/PATH");
  return new URL(url).href.replace(/\/+$/, "");
}

function headersOf(options: ClientOptions): Record<string, string> {
  // A key that was read from a file ends with a line break.
  const key = options.key?.trim() ?? "";
  if (!/^[ -~]*$/.test(key)) throw new TypeError("the key must be one line of ASCII");
  return {
    "user-agent": "nextup-typescript",
    ...(key && { authorization: `Bearer ${key}` }),
    ...(options.headers && Object.fromEntries(new Headers(options.headers))),
  };
}
