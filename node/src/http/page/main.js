// Keeps the page up to date while it can be seen.

import { LoggedOut, fetchOverview } from "./api.js";
import { find } from "./dom.js";
import { counted } from "./format.js";
import { startQueryBox } from "./query.js";
import { showRing } from "./ring.js";
import { showViews } from "./views.js";

/** @import { Overview } from "./api.js" */

const PAUSE_MS = 3000;

/** Ends the pause between two refreshes. */
let wake = () => {};
/** Each further request would ask for a password, and count as a failed login. */
let isLoggedOut = false;

startQueryBox(() => wake());
document.addEventListener("visibilitychange", () => wake());
while (!isLoggedOut) {
  if (!document.hidden) await fetchOverview().then(show, showTrouble);
  await new Promise((resolve) => {
    wake = () => resolve(undefined);
    setTimeout(resolve, PAUSE_MS);
  });
}

/** @param {Overview} overview */
function show(overview) {
  const { cluster, node, members } = overview;
  const down = members.filter((member) => !member.up).length;
  document.title = `${cluster} · Gyre`;
  document.body.classList.remove("stale");
  find("place", HTMLParagraphElement).textContent = `${cluster}, as ${node} sees it`;
  showHealth(
    down > 0 ? "bad" : "good",
    down > 0 ? `${counted(down, "node")} down` : `${counted(members.length, "node")} up`,
  );
  showRing(members, node);
  showViews(overview);
}

/** @param {Error} error */
function showTrouble(error) {
  isLoggedOut = error instanceof LoggedOut;
  document.body.classList.add("stale");
  showHealth("bad", error.message);
}

/**
 * @param {"good" | "bad"} tone
 * @param {string} text
 */
function showHealth(tone, text) {
  const health = find("health", HTMLParagraphElement);
  health.className = `badge ${tone}`;
  if (health.textContent !== text) health.textContent = text;
}
