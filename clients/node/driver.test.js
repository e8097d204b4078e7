// The Node.js driver, with default settings.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, before, test } from "node:test";

import cassandra from "cassandra-driver";

const customers = Array.from({ length: 30 }, (_, n) => `node-${n}`);
const client = new cassandra.Client({
  contactPoints: [process.env.GYRE_HOST],
  localDataCenter: "datacenter1",
  keyspace: "shop",
});

before(async () => {
  const query = "INSERT INTO orders (customer, number, status, tags, ship_to) VALUES (?, 1, 'node', ?, ?)";
  const insert = (customer) => ({ query, params: [customer, ["a", "b"], { street: "Main", zip: 7 }] });
  await client.batch(customers.map(insert), { prepare: true });
});

after(() => client.shutdown());

/** The trace of a query, with the addresses of the nodes whose events name the index. */
async function traced(query, params) {
  const result = await client.execute(query, params, { prepare: true, traceQuery: true });
  const trace = await client.metadata.getTrace(result.info.traceId);
  const searches = trace.events.filter((event) => event.activity.includes("by_status"));
  return { result, trace, sources: [...new Set(searches.map((event) => event.source.toString()))] };
}

test("sees every node", () => {
  assert.deepEqual(
    client.hosts.values().map((host) => host.isUp()),
    [true, true, true],
  );
});

test("reads back the batch, with named values", async () => {
  const query = "SELECT tags, ship_to FROM orders WHERE customer = :who AND status = :what";
  const row = (await client.execute(query, { what: "node", who: "node-0" })).first();
  assert.deepEqual({ ...row }, { tags: ["a", "b"], ship_to: { street: "Main", zip: 7 } });
});

test("pages", async () => {
  const query = "SELECT customer FROM orders WHERE status = ?";
  const result = await client.execute(query, ["node"], { prepare: true, fetchSize: 7 });
  assert.equal(result.rowLength, 7);
  const found = [];
  for await (const row of result) found.push(row.customer);
  assert.deepEqual(found.sort(), customers.toSorted());
});

test("a keyed index query goes straight to its replica", async () => {
  for (const customer of customers) {
    const query = "SELECT number FROM orders WHERE customer = ? AND status = 'node'";
    const { result, trace, sources } = await traced(query, [customer]);
    assert.equal(result.rowLength, 1);
    assert.deepEqual(sources, [trace.coordinator.toString()]);
  }
});

test("an unkeyed index query is traced on every node", async () => {
  const { trace, sources } = await traced("SELECT * FROM orders WHERE status = ?", ["node"]);
  assert.equal(trace.parameters.nodes_touched, "3");
  assert.equal(sources.length, 3);
});

test("reads and changes the schema", async () => {
  const orders = await client.metadata.getTable("shop", "orders");
  assert.deepEqual([orders.partitionKeys[0].name, orders.clusteringOrder], ["customer", ["DESC"]]);
  assert.deepEqual([orders.indexes[0].name, orders.indexes[0].target], ["by_status", "status"]);
  assert.equal((await client.metadata.getUdt("shop", "address")).fields.length, 2);

  assert.ok((await client.execute("CREATE TABLE node_made (k int PRIMARY KEY)")).info.isSchemaInAgreement);
  assert.equal((await client.metadata.getTable("shop", "node_made")).columns.length, 1);
});

test("logs in to a secured ring", async (context) => {
  const secured = new cassandra.Client({
    contactPoints: [process.env.GYRE_SECURED_HOST],
    localDataCenter: "datacenter1",
    credentials: { username: "app", password: process.env.GYRE_PASSWORD },
    sslOptions: { ca: readFileSync(process.env.GYRE_CA), rejectUnauthorized: true },
  });
  context.after(() => secured.shutdown());
  assert.equal((await secured.execute("SELECT note FROM vault.notes")).first().note, "hello");
  await assert.rejects(secured.execute("TRUNCATE vault.notes"), /no MODIFY permission/);
});
