// Every method, against the server. A route that the tour leaves out fails the system test.

import { deepEqual, equal, match, ok, rejects } from "node:assert/strict";
import { test } from "node:test";
import { JobError } from "nextup-client";
import { all, failure, Proxied } from "./setup.js";

const tour = new Proxied("pass", { name: "typescript-tour" });
const { admin } = tour;
const ids = (page) => page.items.map((item) => item.id);

test("recommendations", async () => {
  const filter = { price: { $lte: 3 } };
  deepEqual(ids(await tour.recommend({ history: ["mug-1"], filter })).sort(), ["mug-2", "mug-3"]);
  const request = { filter, exclude: new Set(["mug-2", "a,b"]), fields: ["price"], user: null };
  const { items } = await tour.similar("mug-1", request);
  deepEqual([items.length, items[0].fields], [1, { price: 3 }]);
  const batch = await tour.recommendBatch([{ limit: 2 }, { limit: 0 }], { distinct: true });
  const [good, bad] = batch.responses;
  deepEqual([good.items.length, bad.error.code], [2, "invalid_request"]);
  deepEqual(ids(await tour.search("mug-12 blue", { limit: 1 })), ["mug-12"]);
});

test("an item with any id", async () => {
  for (const id of ["a/b", "...", "../x", "50% + ?#&", "%2e", "größe 😀", 7, 2n ** 60n + 1n]) {
    const item = { id, title: "red", added: new Date(0), sale: true };
    equal((await tour.putItems(item)).added, 1);
    ok(!("sale" in (await tour.patchItem(id, { sale: null }))));
    deepEqual(await tour.getItem(id), { id: `${id}`, title: "red", added: item.added.toJSON() });
    deepEqual(await tour.deleteItem(id), { id: `${id}`, deleted: true });
  }
});

test("what cannot be an id in a path is not sent", async () => {
  const client = new Proxied();
  for (const id of ["", ".", "..", undefined, null, NaN, 1.5, 2 ** 53, {}, "\ud800"]) {
    await rejects(client.eraseUser(id), { code: "invalid_request" });
  }
  deepEqual(await client.seen("path"), []);
});

test("vectors reach the generation that is named", async () => {
  const vector = { id: "mug-1", vector: new Float32Array([0.5, 1]) };
  await rejects(tour.putVectors(vector), /is a table, and that of generation 3 is not/);
  const deletion = tour.deleteVector("mug-1", { generation: "typescript" });
  await rejects(deletion, /is a table, and that of generation 2 is not/);
});

test("pages are fetched as they are needed", async () => {
  const client = new Proxied();
  for await (const item of client.listItems({ pageSize: 5 })) if (item.id === "mug-6") break;
  equal((await client.seen("path")).length, 2);
  ok((await all(tour.listItems({ pageSize: 5 }), "id")).includes("mug-12"));
});

test("users", async () => {
  const items = ["mug-1", "mug-2", "mug-3"];
  await tour.addEvents(items.map((item) => ({ user: "ts/visitor", item })));
  equal((await tour.mergeUser("ts-user", { visitor: "ts/visitor" })).events_merged, 3);
  deepEqual(await all(tour.listEvents("ts-user", { pageSize: 2 }), "item"), items);
  equal((await tour.eraseUser("ts-user")).events_deleted, 3);
});

test("tokens", async () => {
  const { token, expires_at } = await tour.createToken("ts/user", { expires_in: 60 });
  ok(token && Date.parse(expires_at) <= Date.now() + 61_000);
  deepEqual(await admin.rotateTokens({ revoke: true }), { revoked: true });
});

test("jobs", async () => {
  equal((await admin.waitForJob(1)).status, "succeeded");
  const job = await admin.reindex({ full: true });
  await rejects(admin.waitForJob(job, { timeoutMs: 0 }), { code: "timeout" });
  let canceling;
  const onProgress = () => (canceling ??= admin.cancelJob(job.id));
  const error = await failure(admin.waitForJob(job, { onProgress }));
  ok(error instanceof JobError);
  deepEqual([error.code, error.job.id], ["canceled", (await canceling).id]);
  deepEqual((await all(admin.listJobs({ pageSize: 2 }), "id")).slice(-3), [3, 2, 1]);
  await rejects(
    new Proxied("failed-job").admin.waitForJob(9),
    /model: job 9 failed: it is damaged/,
  );
});

test("generations", async () => {
  const { id, active } = await admin.activateGeneration("typescript");
  ok(active && (await all(admin.listGenerations(), "id")).includes(id));
  await admin.activateGeneration("first");
  equal((await admin.deleteGeneration("typescript")).id, id);
});

test("placements", async () => {
  await admin.putPlacement("ts", { rules: [{ action: "pin", items: ["mug-9"], position: 1 }] });
  const saved = await admin.getPlacement("ts");
  equal((await admin.putPlacement("ts", { ...saved, rules: [] })).version, 2);
  await rejects(admin.putPlacement("ts", saved), { code: "conflict" });
  equal((await admin.restorePlacement("ts", 1, { ifVersion: 2 })).version, 3);
  deepEqual(ids(await admin.previewPlacement("ts", { request: { limit: 1 } })), ["mug-9"]);
  deepEqual(await all(admin.listPlacementVersions("ts"), "version"), [3, 2, 1]);
  ok((await admin.placementReport({ days: 1 })).saved.includes("ts"));
  await rejects(admin.deletePlacement("ts", { ifVersion: 2 }), { code: "precondition_failed" });
  ok((await admin.deletePlacement("ts", { ifVersion: 3 })).deleted);
});

test("experiments", async () => {
  await admin.putPlacement("ts-trial", {});
  const arms = { old: { share: 1 }, new: { share: 1, request: { limit: 3 } } };
  equal((await admin.startExperiment("ts", { placement: "ts-trial", arms })).control, "old");
  deepEqual(await all(admin.listExperiments({ placement: "ts-trial" }), "name"), ["ts"]);
  equal((await admin.stopExperiment("ts", { keep: "new" })).kept, "new");
  deepEqual((await admin.getExperiment("ts")).arms.new.request, { limit: 3 });
  ok((await admin.deleteExperiment("ts")).deleted);
});

test("the state of the server", async () => {
  ok((await tour.livez()).status);
  equal((await tour.readyz()).generation, (await admin.status()).generation);
  deepEqual((await admin.memory({ since: new Date("2999-01-01") })).samples, []);
  match(await tour.metrics(), /\nnextup_/);
  ok("/livez" in (await tour.openapi()).paths);
});

test("the figures about the data", async () => {
  await tour.addEvents({ user: "ts-listed", item: "mug-1" });
  equal((await tour.listUsers({ prefix: "ts-listed" }).next()).value, "ts-listed");
  const { values } = await tour.facets({ attribute: "price", filter: { id: "mug-2" } });
  deepEqual(values, [{ value: 2, items: 1 }]);
  ok((await tour.capabilities()).attributes.includes("price"));
  equal((await admin.data()).imports.at(-1).kind, "items");
  equal((await admin.cancelJob((await admin.train()).id)).kind, "train");
  equal((await admin.cancelJob((await admin.evaluate({ k: 5 })).id)).kind, "evaluate");
});
