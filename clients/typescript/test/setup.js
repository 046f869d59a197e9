// tests/system/test_clients.py starts the server and the proxy, and runs these tests.

import { randomUUID } from "node:crypto";
import { Client } from "nextup-client";

const key = process.env.NEXTUP_ADMIN_KEY;
export const direct = new Client(process.env.SERVER_URL, { key: `${key}\n` });

/** Its requests meet the `faults` of clients/fault_proxy.py, one each. */
export class Proxied extends Client {
  constructor(faults = "pass", { name = randomUUID(), ...options } = {}) {
    super(`${process.env.PROXY_URL}/${name}/${faults}/`, { key, ...options });
    this.log = `${process.env.PROXY_URL}/${name}`;
  }

  async seen(field) {
    return (await (await fetch(this.log)).json()).map((request) => request[field]);
  }
}

export async function all(entries, field) {
  const values = [];
  for await (const entry of entries) values.push(entry[field]);
  return values;
}

export function failure(call) {
  return call.then(
    () => Promise.reject(new Error("the call succeeded")),
    (error) => error,
  );
}
