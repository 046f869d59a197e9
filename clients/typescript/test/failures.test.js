// Retries, timeouts, errors and uploads.

import { deepEqual, equal, match, ok, rejects, throws } from "node:assert/strict";
import { getEventListeners, once } from "node:events";
import { createServer } from "node:net";
import { test } from "node:test";
import { Client, NextupError, UploadError } from "nextup-client";
import { all, direct, failure, Proxied } from "./setup.js";

const views = (user, length) => Array.from({ length }, (_, n) => ({ user, item: `mug-${n}` }));

test("an error has what the server said", async () => {
  const error = await failure(direct.getItem("nothing"));
  ok(error instanceof NextupError && error.requestId);
  deepEqual([error.code, error.status, error.problem.status], ["not_found", 404, 404]);
  match(error.message, /nothing/);
  await rejects(new Client(process.env.SERVER_URL).admin.status(), { code: "unauthorized" });
});

test("what a proxy does has a code", async () => {
  const cases = [
    ...["200", "404", "500", "moved"].map((fault) => [fault, "bad_response", 1]),
    ["403", "forbidden", 1],
    ["502", "unavailable", 2],
    ["504", "timeout", 2],
    ["drop", "connection", 2],
    ["cut", "connection", 2],
  ];
  const check = async ([fault, code, tries]) => {
    const client = new Proxied(`${fault},${fault}`, { retries: 1 });
    await rejects(client.getItem("mug-1"), { code }, fault);
    equal((await client.seen("path")).length, tries, fault);
  };
  await Promise.all(cases.map(check));
});

test("the timeout covers the whole answer", async () => {
  for (const fault of ["stall", "drip"]) {
    const hasty = new Proxied(fault).withOptions({ timeoutMs: 200, retries: 0 });
    await rejects(hasty.recommend(), { code: "timeout" });
  }
});

test("a signal ends a call or a pause, and keeps no listener", async () => {
  for (const fault of ["stall", "busy"]) {
    const signal = AbortSignal.timeout(100);
    await rejects(new Proxied(fault, { signal }).recommend(), (error) => error === signal.reason);
    deepEqual(getEventListeners(signal, "abort"), []);
  }
  const aborted = direct.withOptions({ signal: AbortSignal.abort() });
  await rejects(aborted.addEvents(views("ts", 1)), { code: "canceled", sent: 0 });
});

test("Retry-After is honoured, and a long one is left to the caller", async () => {
  const client = new Proxied("busy");
  await client.recommend();
  const [first, second] = await client.seen("seconds");
  ok(second - first >= 1);
  ok((await failure(new Proxied("closed-today").recommend())).retryAfterMs > 3_000_000);
});

test("lost answers double no event", async () => {
  const event = Object.freeze({ user: "ts-lost", item: "mug-1", id: null, time: new Date(0) });
  equal((await new Proxied("drop,cut").addEvents([event, event])).duplicates, 2);
  deepEqual(await all(direct.listEvents("ts-lost"), "time"), Array(2).fill("1970-01-01T00:00:00Z"));
});

test("a job is queued again only after a refusal", async () => {
  for (const fault of ["drop", "503"]) {
    const client = new Proxied(`429,${fault}`);
    await rejects(client.admin.reindex(), NextupError);
    equal((await client.seen("path")).length, 2);
  }
});

test("a deletion whose answer was lost succeeds", async () => {
  await direct.putItems({ id: "ts-gone" });
  ok((await new Proxied("drop").deleteItem("ts-gone")).deleted);
  await rejects(new Proxied("429").deleteItem("ts-gone"), { code: "not_found" });
});

test("any call is tried again if it could not connect", async () => {
  const unused = createServer().listen(0, "127.0.0.1");
  await once(unused, "listening");
  const url = `http://127.0.0.1:${unused.address().port}`;
  await once(unused.close(), "close");
  let tries = 0;
  const client = new Client(url, { retries: 1, fetch: (...call) => (tries++, fetch(...call)) });
  await rejects(client.admin.reindex(), { code: "connection", message: /ECONNREFUSED/ });
  equal(tries, 2);
});

test("waiting until the server is ready", async () => {
  await rejects(new Proxied("503").readyz(), { code: "unavailable" });
  equal((await new Proxied("drop,503").waitUntilReady()).status, "ready");
  await rejects(new Proxied("503").waitUntilReady({ timeoutMs: 0 }), { code: "unavailable" });
});

test("bad options are refused and not repeated", () => {
  const isClear = ({ message }) => /must be/.test(message) && !/secret/.test(message);
  for (const url of ["localhost:8080", "http://a:secret@b"]) throws(() => new Client(url), isClear);
  throws(() => new Client(undefined, { key: "a\nsecret" }), isClear);
  throws(() => new Client(undefined, { timeoutMs: 0 }), isClear);
});

test("a batch keeps to the count and to the bytes", async () => {
  const client = new Proxied(Array(5).fill("count").join());
  equal((await client.addEvents(views(1, 10_001))).added, 10_001);
  equal((await client.addEvents([])).added, 0);
  const filling = "é".repeat((2 ** 20 - '[{"id":"1"},{"id":""}]'.length) / 2);
  for (const over of ["", "e"]) await client.addEvents([{ id: "1" }, { id: filling + over }]);
  deepEqual(await client.seen("rows"), [10_000, 1, 2, 1, 1]);
});

test("a batch that is too large is halved", async () => {
  const client = new Proxied("413");
  equal((await client.addEvents(views("ts-halved", 5))).added, 5);
  deepEqual(await client.seen("rows"), [5, 2, 2, 1]);
  await rejects(direct.addEvents({ id: "e".repeat(2 << 20) }), { code: "too_large" });
});

test("an upload goes on from where it stopped", async () => {
  const client = new Proxied("413,pass,drop", { retries: 0 });
  const error = await failure(client.addEvents(views("ts-resumed", 5)));
  ok(error instanceof UploadError);
  deepEqual([error.code, error.sent, error.totals.added], ["connection", 2, 2]);
  deepEqual(await direct.addEvents(error.remaining), { added: 1, duplicates: 2, erased: 0 });
});

test("a bad row is named by its place in the whole", async () => {
  const events = views("ts-bad", 5);
  events[3].item = null;
  const expected = { status: 400, sent: 2, detail: "[3]: item is missing" };
  await rejects(new Proxied("413").addEvents(events), expected);
  events[3].time = new Date("never");
  const error = await failure(direct.addEvents(events));
  match(error.detail, /^\[3\]: time/);
  equal((await all(error.remaining, "user")).length, 5);
});

test("a source that fails is the cause", async () => {
  const cause = new Error("the cursor broke");
  async function* rows() {
    yield { id: "ts-unsent" };
    throw cause;
  }
  await rejects(direct.putItems(rows()), { code: "bad_source", sent: 0, cause });
});
