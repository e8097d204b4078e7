// The page of an open ring.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { after, afterEach, before, beforeEach, test } from "node:test";
import { NET, Ring, launch, run } from "./ring.js";

const MARKUP = `<img src=x onerror="window.broken=1"><script>window.broken=1</script>`;

const ring = new Ring();
let browser, page, troubles;

const lit = () => page.$$eval("#ring .lit", (nodes) => nodes.map((node) => node.dataset.node));

before(async () => {
  ring.configure(4);
  await ring.start();
  ring.fillShop();
  browser = await launch(`--host-resolver-rules=MAP rebound.test ${NET}.1`);
});

after(async () => {
  await browser?.close();
  await ring.stop();
});

beforeEach(async () => {
  [page, troubles] = [await browser.newPage(), []];
  page.on("pageerror", (error) => troubles.push(error.message));
  page.on("console", (message) => message.text().includes("Content Security Policy") && troubles.push(message.text()));
  page.on("request", (request) => request.url().startsWith(ring.url) || troubles.push(request.url()));
  await page.goto(ring.url);
  await page.waitForSelector("#nodes table");
});

afterEach(async () => {
  await page.close();
  assert.deepEqual(troubles, []);
});

test("it shows the ring, with ranges that add up to each node's share, and the indexes", async () => {
  assert.equal(await page.innerText("#health"), "4 nodes up");
  const drawn = await page.$$eval("#ring .node", (nodes) =>
    nodes.map((node) => [...node.querySelectorAll(".range")].reduce((sum, range) => sum + range.getTotalLength(), 0)),
  );
  const whole = drawn.reduce((sum, length) => sum + length);
  const { nodes } = JSON.parse(ring.gyre("admin", ...ring.contact, "status", "--json"));
  nodes.forEach(({ ownership }, at) => assert.ok(Math.abs(drawn[at] / whole - ownership) < 0.01, `${drawn}`));
  assert.match(await page.innerText("#indexes"), /by_cents\s+shop.orders \(cents\)\s+classic\s+ready.*Never used/s);
});

test("a keyed query lights up the node that EXPLAIN names, and a broadcast all of them", async () => {
  for (const customer of ["ada", "grace", "ken"]) {
    const keyed = `SELECT id FROM shop.orders WHERE customer = '${customer}' AND status = 'PAID'`;
    assert.match(await run(page, keyed), /Read 1 of 4 nodes/);
    assert.deepEqual(await lit(), [ring.cql(`EXPLAIN ${keyed}`).match(/nodes +\| (\w+)/)[1]]);
  }
  const broadcast = "SELECT id FROM shop.orders WHERE status = 'LATE'";
  assert.match(await run(page, broadcast), /Read 4 of 4 nodes.*4 rows/s);
  assert.deepEqual(await lit(), ["n1", "n2", "n3", "n4"]);
  assert.equal(await page.locator(".lane:has(.wait)").count(), 4);

  await page.fill("#statement", "");
  await page.getByRole("button", { name: broadcast }).click();
  assert.equal(await page.inputValue("#statement"), broadcast);
  assert.doesNotMatch(await page.innerText("#queries"), /system_views/);
});

test("the box only reads", async () => {
  const writes = [
    "DELETE FROM shop.orders WHERE customer = 'ada'",
    "/* SELECT */ TRUNCATE shop.orders",
    "BEGIN BATCH DELETE FROM shop.orders WHERE customer = 'ada' APPLY BATCH",
    "DROP KEYSPACE shop",
    "ADMIN DECOMMISSION n2",
  ];
  for (const write of writes) assert.match(await run(page, write), /Only SELECT, EXPLAIN and DESCRIBE/);
  assert.match(await run(page, "SELECT * FROM shop.orders; DROP KEYSPACE shop"), /line 1/);
  const serial = { statement: "SELECT * FROM shop.orders WHERE customer = 'ada'", consistency: "SERIAL" };
  const reply = await page.request.post(`${ring.url}api/query`, { data: serial });
  assert.match((await reply.json()).error, /use QUORUM/);
  assert.match(await run(page, "-- DROP\nselect count(*) FROM shop.orders;"), /count\s+150/);
  assert.match(await run(page, "DESCRIBE TABLE shop.orders"), /CREATE TABLE shop.orders/);
});

test("statements, rows and values are bounded", async () => {
  assert.match(await run(page, "SELECT * FROM shop.orders"), /100 rows, and perhaps more/);
  assert.equal(await page.locator(".result tbody tr").count(), 100);
  await run(page, `SELECT (text) '${"é".repeat(5000)}' AS long FROM shop.orders LIMIT 1`);
  assert.equal(await page.innerText(".result td"), `${"é".repeat(1000)}…`);
  assert.match(await run(page, `SELECT ${"id, ".repeat(20000)} id FROM shop.orders`), /too long/);
});

test("stored text stays text", async () => {
  const column = `"${MARKUP.replaceAll('"', '""')}"`;
  ring.cql(`
    CREATE TABLE shop.notes (k int PRIMARY KEY, ${column} text);
    CREATE INDEX by_note ON shop.notes (${column});
    INSERT INTO shop.notes (k, ${column}) VALUES (1, '${MARKUP}')`);
  await run(page, `SELECT ${column} FROM shop.notes WHERE ${column} = '${MARKUP}'`);
  assert.deepEqual(await page.locator(".result :is(th, td)").allTextContents(), [MARKUP, MARKUP]);
  await page.waitForSelector("#indexes :text('<script>')");
  await page.waitForSelector("#queries :text('<script>')");
  assert.match(await run(page, `SELECT * FROM shop."<b>missing</b>"`), /<b>missing<\/b>/);
  assert.equal(await page.locator("main :is(img, script, b)").count(), 0);
  assert.equal(await page.evaluate(() => window.broken), undefined);
  await assert.rejects(
    page.evaluate(() => (document.body.innerHTML = "<b></b>")),
    /TrustedHTML/,
  );
});

test("another website can neither drive, read nor frame it", async (t) => {
  const site = createServer((_, response) => response.setHeader("content-type", "text/html").end("<p>Elsewhere"));
  await once(site.listen(0, `${NET}.1`), "listening");
  const other = await browser.newPage();
  t.after(() => other.close().then(() => site.close()));
  await other.goto(`http://${NET}.1:${site.address().port}/`);

  const statement = "SELECT * FROM shop.orders WHERE cents = 424242";
  const outcomes = await other.evaluate(
    async ([url, body]) => {
      const frame = Object.assign(document.createElement("iframe"), { src: url });
      await new Promise((resolve) => document.body.appendChild(frame).addEventListener("load", resolve));
      const attempts = await Promise.allSettled([
        fetch(`${url}api/overview`),
        fetch(`${url}metrics`, { mode: "no-cors" }),
        fetch(`${url}api/query`, { method: "POST", body, headers: { "content-type": "application/json" } }),
        fetch(`${url}api/query`, { method: "POST", body, mode: "no-cors" }),
      ]);
      return attempts.map((attempt) => attempt.status);
    },
    [ring.url, JSON.stringify({ statement, consistency: "ONE" })],
  );
  assert.deepEqual(outcomes, Array(4).fill("rejected"));
  assert.equal(await other.frames()[1].locator("#ring").count(), 0);

  const data = { statement, consistency: "ONE" };
  const headers = { origin: new URL(other.url()).origin };
  assert.equal((await other.request.post(`${ring.url}api/query`, { data, headers })).status(), 403);
  assert.doesNotMatch(ring.cql("SELECT statement FROM system_views.queries"), /424242/);
  assert.equal((await other.goto("http://rebound.test:9180/api/overview")).status(), 403);
});

test("it fits a phone, and follows the colour scheme", async () => {
  await page.setViewportSize({ width: 360, height: 740 });
  await run(page, "SELECT * FROM shop.orders WHERE status = 'LATE'");
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
  const brightness = async (colorScheme) => {
    await page.emulateMedia({ colorScheme });
    return Number((await page.evaluate(() => getComputedStyle(document.body).backgroundColor)).match(/\d+/)[0]);
  };
  assert.ok((await brightness("light")) > 200 && (await brightness("dark")) < 50);
});

test("it notices a node that stops, and then the loss of its own", async () => {
  ring.stopNode("n3");
  await page.waitForSelector("#ring .down[data-node=n3]");
  assert.equal(await page.innerText("#health"), "1 node down");
  assert.match(await run(page, "SELECT * FROM shop.orders WHERE status = 'LATE'"), /Cannot achieve consistency/);
  ring.stopNode("n1");
  await page.waitForSelector(".stale #health:text('does not answer')");
});
