// Takes the picture in the README: a broadcast query on a ring of four.

import { Ring, launch, run } from "./ring.js";

const ring = new Ring();
const browser = await launch();
try {
  ring.configure(4);
  await ring.start();
  ring.fillShop();
  const page = await browser.newPage({ viewport: { width: 1060, height: 900 } });
  await page.goto(ring.url);
  await page.waitForSelector("#nodes table");
  await run(page, "SELECT * FROM shop.orders WHERE customer = 'ken' AND status = 'LATE'");
  await run(page, "SELECT * FROM shop.orders WHERE status = 'LATE'");
  const { y } = await page.locator(".wide").first().boundingBox();
  await page.screenshot({ path: process.argv[2], clip: { x: 0, y: 0, width: 1060, height: y - 2 } });
} finally {
  await browser.close();
  await ring.stop();
}
