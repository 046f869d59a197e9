/** The errors that a call rejects with. */

import type { ErrorCode, Job, Problem } from "./schema.js";

export type Code = ErrorCode | "connection" | "bad_response" | "bad_source" | "canceled";

/** A call failed. `code` says how, and `detail` says why. */
export class NextupError extends Error {
  override name = "NextupError";
  // These are undefined if no answer came, or if it did not have them.
  status: number | undefined;
  requestId: string | undefined;
  retryAfterMs: number | undefined;
  problem: Problem | undefined;

  constructor(
    readonly code: Code,
    readonly detail: string,
    options?: { cause?: unknown },
  ) {
    super(`${code}: ${detail}`, options);
  }
}

/** An upload stopped part of the way. */
export class UploadError<Row = never> extends NextupError {
  override name = "UploadError";

  constructor(
    code: Code,
    detail: string,
    cause: unknown,
    /** The server has confirmed this many rows, from the first on. */
    readonly sent: number,
    /** What became of those. */
    readonly totals: Record<string, number>,
    /** The other rows. Uploading them goes on from there, and doubles no event. */
    readonly remaining: AsyncIterable<Row>,
  ) {
    super(code, detail, { cause });
    this.message += ` (the upload stopped after ${sent} rows)`;
    if (cause instanceof NextupError) {
      const { status, requestId, retryAfterMs, problem } = cause;
      Object.assign(this, { status, requestId, retryAfterMs, problem });
    }
  }
}

/** A job failed or was canceled, or the wait for it ran out. */
export class JobError extends NextupError {
  override name = "JobError";

  constructor(
    code: Code,
    detail: string,
    readonly job: Job,
  ) {
    super(code, detail);
  }
}
