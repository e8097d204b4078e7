// A throw-away ring with some orders in it, and a browser to look at it.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { chromium } from "playwright-core";

export const NET = process.env.GYRE_NET ?? `127.202.${Math.floor(Math.random() * 256)}`;

export class Ring {
  folder = mkdtempSync(join(tmpdir(), "gyre-"));
  /** What `gyre up` has printed. */
  announcement = "";
  /** How `gyre cql` connects. */
  contact = ["--host", `${NET}.1`];

  configure(nodes) {
    const node = (_, at) => `[[node]]\nname = "n${at + 1}"\naddress = "${NET}.${at + 1}"\n`;
    writeFileSync(join(this.folder, "cluster.toml"), Array.from({ length: nodes }, node).join(""));
  }

  async start() {
    this.up = spawn(process.env.GYRE, ["up", "--supervised"], { cwd: this.folder, stdio: ["pipe", "pipe", "inherit"] });
    this.ended = once(this.up, "exit");
    for await (const text of this.up.stdout.iterator({ destroyOnReturn: false })) {
      this.announcement += text;
      if (this.announcement.includes("Connect with")) return;
    }
    throw new Error("The ring did not start");
  }

  get url() {
    return this.announcement.match(/See it at (\S+)/)[1];
  }

  gyre(...words) {
    return execFileSync(process.env.GYRE, words, { cwd: this.folder, encoding: "utf8" });
  }

  cql(script) {
    return this.gyre("cql", ...this.contact, "-e", script);
  }

  fillShop() {
    const customers = ["ada", "alan", "barbara", "edsger", "grace", "ken", "leslie", "margaret"];
    const order = (_, id) =>
      `INSERT INTO shop.orders (customer, id, status, cents)
       VALUES ('${customers[id % 8]}', ${id}, '${id % 37 === 5 ? "LATE" : "PAID"}', ${(id * 7919) % 20000});`;
    this.cql(`
      CREATE KEYSPACE shop WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1};
      CREATE TABLE shop.orders (customer text, id int, status text, cents int, PRIMARY KEY (customer, id));
      CREATE INDEX by_status ON shop.orders (status) USING 'sai';
      CREATE INDEX by_cents ON shop.orders (cents);
      BEGIN UNLOGGED BATCH ${Array.from({ length: 150 }, order).join("")} APPLY BATCH;
      ADMIN FLUSH`);
  }

  stopNode(name) {
    process.kill(Number(this.announcement.match(new RegExp(`${name} .* process (\\d+)`))[1]));
  }

  async stop() {
    this.up?.stdin.end();
    await this.ended;
    rmSync(this.folder, { recursive: true, force: true });
  }
}

export function launch(...args) {
  return chromium.launch({ executablePath: process.env.CHROMIUM, args: ["--no-proxy-server", ...args] });
}

/** Runs a statement in the query box, and returns the text of what the page then shows. */
export async function run(page, statement) {
  await page.fill("#statement", statement);
  await Promise.all([page.waitForResponse("**/api/query"), page.press("#statement", "Control+Enter")]);
  await page.waitForSelector("#run:enabled");
  return page.innerText("#outcome");
}
