// The HTTP port of a ring with TLS and logins.

import assert from "node:assert/strict";
import { once } from "node:events";
import { appendFileSync, readFileSync } from "node:fs";
import { get } from "node:https";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { after, before, test } from "node:test";
import { NET, Ring, launch, run } from "./ring.js";

const PASSWORDS = { ann: "ann's: pässword", bob: "bob's password", cy: "cy's password" };

const ring = new Ring();
let browser;

before(async () => {
  ring.gyre("init", `${NET}.1`, `${NET}.2`);
  // Hashing a password is then slow.
  appendFileSync(join(ring.folder, "cluster.toml"), "\n[settings]\nslow_query_ms = 1\n");
  ring.contact.push("--ca", "keys/ca.crt", "--user", "admin", "--password-file", "secrets/admin.password");
  await ring.start();
  ring.fillShop();
  const create = ([role, password]) => `CREATE ROLE ${role} WITH LOGIN = true AND PASSWORD = $$${password}$$;`;
  ring.cql(`
    ${Object.entries(PASSWORDS).map(create).join("")}
    GRANT SELECT ON KEYSPACE system_views TO ann; GRANT SELECT ON KEYSPACE shop TO ann;
    GRANT SELECT ON KEYSPACE system_views TO bob; GRANT SELECT ON KEYSPACE shop TO bob`);
  browser = await launch();
});

after(async () => {
  await browser?.close();
  await ring.stop();
});

/** It checks the node's certificate against the ring's authority. */
async function ask(path, auth, headers = {}) {
  const ca = readFileSync(join(ring.folder, "keys/ca.crt"));
  const [response] = await once(get(ring.url + path, { ca, auth, headers, agent: false }), "response");
  return { status: response.statusCode, body: await text(response) };
}

async function visit(username) {
  const httpCredentials = { username, password: PASSWORDS[username] };
  const page = await browser.newPage({ httpCredentials, ignoreHTTPSErrors: true });
  await page.goto(ring.url);
  await page.waitForSelector("#ring .node");
  return page;
}

test("only the probes need no login, and nothing is served without TLS", async () => {
  for (const path of ["health", "ready"]) assert.equal((await ask(path)).status, 200);
  for (const path of ["", "main.js", "metrics", "api/overview"]) {
    assert.equal((await ask(path)).status, 401, path);
    assert.equal((await ask(path, "ann:wrong")).status, 401, path);
    assert.equal((await ask(path, `ann:${PASSWORDS.ann}`)).status, 200, path);
  }
  const page = await browser.newPage({ ignoreHTTPSErrors: true });
  const data = { statement: "SELECT * FROM shop.orders", consistency: "ONE" };
  assert.equal((await page.request.post(`${ring.url}api/query`, { data })).status(), 401);
  assert.equal((await ask("metrics", `ann:${PASSWORDS.ann}`, { origin: "https://other.test" })).status, 403);
  assert.equal((await fetch(`${ring.url.replace("https", "http")}health`)).status, 400);
});

test("a role sees only what it is granted, and nothing once it is dropped", async () => {
  assert.equal((await ask("metrics", `cy:${PASSWORDS.cy}`)).status, 403);
  const page = await visit("cy");
  assert.match(await page.innerText("#indexes"), /^User cy has no SELECT permission/);
  const query = "SELECT count(*) FROM shop.orders";
  assert.match(await run(page, query), /^User cy has no SELECT permission on <table shop.orders>/);
  ring.cql("GRANT SELECT ON shop.orders TO cy");
  assert.match(await run(page, query), /count\s+150/);
  ring.cql("DROP ROLE cy");
  assert.equal((await ask("api/overview", `cy:${PASSWORDS.cy}`)).status, 401);
  await page.waitForSelector("#health:text('logged out')");
});

test("the list of queries has no other role's statements, and no password", async () => {
  for (const role of ["ann", "bob"]) {
    const page = await visit(role);
    await run(page, `SELECT * FROM shop.orders WHERE status = 'of ${role}'`);
    await page.waitForSelector(`#queries :text("of ${role}")`);
    assert.equal(await page.locator("#queries .statement").count(), 1);
  }
  const all = ring.cql("SELECT statement FROM system_views.queries");
  for (const part of ["of ann", "of bob"]) assert.ok(all.includes(part), part);
  assert.doesNotMatch(all, /ROLE|p.ssword/i);
});
