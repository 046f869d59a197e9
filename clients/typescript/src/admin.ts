/** The routes under /v1/admin. */

import { JobError } from "./errors.js";
import type * as api from "./schema.js";
import type { Transport } from "./transport.js";
import { segment } from "./values.js";

export interface WaitOptions {
  /** By default there is no limit. */
  timeoutMs?: number | undefined;
  onProgress?: ((job: api.Job) => void) | undefined;
}

interface Condition {
  /** The call is refused unless this is the placement's version. */
  ifVersion?: number | undefined;
}

/** It is `client.admin`, and needs the admin key. */
export class Admin {
  readonly #http: Transport;

  constructor(http: Transport) {
    this.#http = http;
  }

  async status(): Promise<api.ServerStatus> {
    return this.#http.call("GET", "/v1/admin/status");
  }

  /** Items and events over time, unknown and recommended items, and the latest imports. */
  async data(): Promise<api.DataReport> {
    return this.#http.call("GET", "/v1/admin/data");
  }

  async memory(query: { since?: string | Date } = {}): Promise<api.MemoryHistory> {
    return this.#http.call("GET", "/v1/admin/memory", { query });
  }

  /** Signs tokens with a new secret. With `revoke`, the earlier ones stop working. */
  async rotateTokens(request: api.Rotation = {}): Promise<api.Rotated> {
    return this.#http.call("POST", "/v1/admin/tokens/rotate", { body: request, once: true });
  }

  /** Queues a job that builds a new generation. */
  async reindex(request: api.Reindex = {}): Promise<api.Job> {
    return this.#http.call("POST", "/v1/admin/reindex", { body: request, once: true });
  }

  /** Queues a job that trains a sequence model, and serves it if it improves the blend. */
  async train(request: api.Train = {}): Promise<api.Job> {
    return this.#http.call("POST", "/v1/admin/train", { body: request, once: true });
  }

  /** Queues a job that measures a generation on held-out events. */
  async evaluate(request: api.Evaluate = {}): Promise<api.Job> {
    return this.#http.call("POST", "/v1/admin/evaluate", { body: request, once: true });
  }

  /** Newest first. */
  listJobs({ pageSize }: { pageSize?: number } = {}): AsyncGenerator<api.Job, void> {
    return this.#http.pages("/v1/admin/jobs", "jobs", { limit: pageSize });
  }

  async getJob(job: number): Promise<api.Job> {
    return this.#http.call("GET", `/v1/admin/jobs/${segment(job)}`);
  }

  async cancelJob(job: number): Promise<api.Job> {
    return this.#http.call("POST", `/v1/admin/jobs/${segment(job)}/cancel`, { once: true });
  }

  /** The job, once it has succeeded. Any other end, or the timeout, gives a `JobError`. */
  async waitForJob(job: number | api.Job, options: WaitOptions = {}): Promise<api.Job> {
    const deadline = performance.now() + (options.timeoutMs ?? Infinity);
    for (let pause = 100; ; pause = Math.min(pause * 1.5, 2000)) {
      job = await this.getJob(typeof job === "object" ? job.id : job);
      options.onProgress?.(job);
      if (job.status === "succeeded") return job;
      const left = deadline - performance.now();
      if (!["queued", "running"].includes(job.status) || left <= 0) throw jobError(job);
      await this.#http.pause(Math.min(pause, left));
    }
  }

  listGenerations(): AsyncGenerator<api.Generation, void> {
    return this.#http.pages("/v1/admin/generations", "generations");
  }

  /** By its id or its label. */
  async activateGeneration(generation: api.Name): Promise<api.Generation> {
    return this.#http.call("POST", `/v1/admin/generations/${segment(generation)}/activate`);
  }

  /** By its id or its label. */
  async deleteGeneration(generation: api.Name): Promise<api.DeletedI64> {
    return this.#http.call("DELETE", `/v1/admin/generations/${segment(generation)}`, {
      once: true,
    });
  }

  /** The clicks, users and revenue of each placement, and the names of the saved ones. */
  async placementReport(query: { days?: number } = {}): Promise<api.PlacementList> {
    return this.#http.call("GET", "/v1/admin/placements", { query });
  }

  async getPlacement(name: string): Promise<api.SavedPlacement> {
    return this.#http.call("GET", placementPath(name));
  }

  /** With a `version`, it is refused if someone else has saved since. */
  async putPlacement(name: string, placement: api.PlacementEdit): Promise<api.SavedPlacement> {
    const once = typeof placement.version === "number";
    return this.#http.call("PUT", placementPath(name), { body: placement, once });
  }

  async deletePlacement(name: string, { ifVersion }: Condition = {}): Promise<api.DeletedString> {
    const ifGone = { id: name, deleted: true };
    return this.#http.call("DELETE", placementPath(name), { ifVersion, ifGone });
  }

  /** Nothing is saved or counted. */
  async previewPlacement(name: string, preview: api.Preview = {}): Promise<api.RecommendResponse> {
    return this.#http.call("POST", `${placementPath(name)}/preview`, { body: preview });
  }

  /** Newest first. */
  listPlacementVersions(name: string): AsyncGenerator<api.PlacementVersion, void> {
    return this.#http.pages(`${placementPath(name)}/versions`, "versions");
  }

  /** Saves an earlier version again, as the newest. */
  async restorePlacement(
    name: string,
    version: number,
    { ifVersion }: Condition = {},
  ): Promise<api.SavedPlacement> {
    const call = { body: { version }, ifVersion, once: true };
    return this.#http.call("POST", `${placementPath(name)}/restore`, call);
  }

  /** The running ones, and then the newest. */
  listExperiments(query: { placement?: string } = {}): AsyncGenerator<api.Experiment, void> {
    return this.#http.pages("/v1/admin/experiments", "experiments", query);
  }

  async getExperiment(name: string): Promise<api.Experiment> {
    return this.#http.call("GET", experimentPath(name));
  }

  async startExperiment(
    name: string,
    experiment: api.ExperimentDefinition,
  ): Promise<api.Experiment> {
    return this.#http.call("PUT", experimentPath(name), { body: experiment });
  }

  /** The arm to `keep` becomes the placement. */
  async stopExperiment(name: string, request: api.Stop = {}): Promise<api.Experiment> {
    return this.#http.call("POST", `${experimentPath(name)}/stop`, { body: request, once: true });
  }

  async deleteExperiment(name: string): Promise<api.DeletedString> {
    return this.#http.call("DELETE", experimentPath(name), { ifGone: { id: name, deleted: true } });
  }
}

function placementPath(name: string): string {
  return `/v1/admin/placements/${segment(name)}`;
}

function experimentPath(name: string): string {
  return `/v1/admin/experiments/${segment(name)}`;
}

function jobError(job: api.Job): JobError {
  if (job.status === "canceled") return new JobError("canceled", `job ${job.id} was canceled`, job);
  if (job.status === "failed") {
    const { code, detail } = job.error ?? { code: "internal", detail: "it gave no reason" };
    return new JobError(code, `job ${job.id} failed: ${detail}`, job);
  }
  return new JobError("timeout", `job ${job.id} is still ${job.status}`, job);
}
