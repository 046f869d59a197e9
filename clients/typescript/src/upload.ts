/** Sends any number of rows, in batches that the server takes. */

import { NextupError, UploadError } from "./errors.js";
import { encode } from "./values.js";

/** One row, or any number of them. */
export type Rows<Row> = Row | Iterable<Row> | AsyncIterable<Row>;

/** The limits for events. Items may have more, but proxies often stop at this size. */
const MOST_BYTES = 1 << 20;
const MOST_ROWS = 10_000;
/** How the server's message names the rows of a batch. */
const POSITIONS = /^\[\d+\]( and \[\d+\])?/;
const UTF8 = new TextEncoder();

export class Upload<Row extends object, Totals extends Record<string, number>> {
  #sent = 0;
  #mostBytes = MOST_BYTES;
  // The rows that are read and not confirmed, their JSON, and its size as an array.
  #rows: Row[] = [];
  #texts: { json: string; bytes: number }[] = [];
  #bytes = 1;

  constructor(
    private readonly send: (body: string) => Promise<Totals>,
    private readonly totals: Totals,
    private readonly signal: AbortSignal | undefined,
  ) {}

  /** The sums of the server's answers. */
  async run(rows: Rows<Row>, prepare: (row: Row) => Row): Promise<Totals> {
    const source = iterate(rows);
    try {
      // `for await` would close the source on an error, and the rest of it is still needed.
      for (let next = await source.next(); !next.done; next = await source.next()) {
        this.#add(next.value, prepare);
        while (this.#bytes > this.#mostBytes || this.#texts.length > MOST_ROWS) {
          await this.#sendBatch();
        }
      }
      while (this.#texts.length > 0) await this.#sendBatch();
    } catch (cause) {
      throw this.#stopped(cause, source);
    }
    return this.totals;
  }

  #add(row: Row, prepare: (row: Row) => Row): void {
    const at = this.#rows.push(row) - 1;
    try {
      if (typeof row !== "object" || row === null) throw new Error("a row must be an object");
      const json = encode((this.#rows[at] = prepare(row)));
      const bytes = UTF8.encode(json).length + 1;
      this.#texts.push({ json, bytes });
      this.#bytes += bytes;
    } catch (error) {
      const detail = error instanceof NextupError ? error.detail : (error as Error).message;
      throw new NextupError("invalid_request", `[${at}]: ${detail}`);
    }
  }

  async #sendBatch(): Promise<void> {
    const batch = [];
    let size = 1;
    for (const { json, bytes } of this.#texts.slice(0, MOST_ROWS)) {
      if (batch.length > 0 && size + bytes > this.#mostBytes) break;
      batch.push(json);
      size += bytes;
    }
    let answer: Record<string, number>;
    try {
      answer = await this.send(`[${batch.join(",")}]`);
    } catch (error) {
      if (!(error instanceof NextupError) || error.status !== 413 || batch.length === 1)
        throw error;
      // A small memory budget or a proxy allows less. Nothing of the batch was stored.
      this.#mostBytes = size / 2;
      return;
    }
    const totals: Record<string, number> = this.totals;
    for (const [name, sum] of Object.entries(totals)) totals[name] = sum + (answer[name] ?? 0);
    this.#rows.splice(0, batch.length);
    this.#texts.splice(0, batch.length);
    this.#bytes -= size - 1;
    this.#sent += batch.length;
  }

  #stopped(cause: unknown, source: AsyncGenerator<Row>): UploadError<Row> {
    const rest = chain(this.#rows, source);
    const stop = (code: NextupError["code"], detail: string) =>
      new UploadError(code, detail, cause, this.#sent, this.totals, rest);
    if (cause instanceof NextupError) {
      const inWholeUpload = (positions: string) =>
        positions.replace(/\d+/g, (at) => String(Number(at) + this.#sent));
      return stop(cause.code, cause.detail.replace(POSITIONS, inWholeUpload));
    }
    if (this.signal?.aborted) return stop("canceled", String(cause));
    return stop("bad_source", `the rows could not be read: ${String(cause)}`);
  }
}

async function* iterate<Row extends object>(rows: Rows<Row>): AsyncGenerator<Row> {
  const areMany = Symbol.iterator in Object(rows) || Symbol.asyncIterator in Object(rows);
  yield* areMany ? (rows as AsyncIterable<Row>) : [rows as Row];
}

async function* chain<Row>(first: Row[], rest: AsyncIterable<Row>): AsyncGenerator<Row> {
  yield* first;
  yield* rest;
}
