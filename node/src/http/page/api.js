// Asking the node, and the shapes of its answers.

/**
 * A table of `system_views`. Without rows, the notes say why.
 * @template Row
 * @typedef {{ rows: Row[] | null, notes: string[] }} View
 */

/**
 * @typedef {object} Overview
 * @property {string} cluster
 * @property {string} node The one that serves this page.
 * @property {Member[]} members
 * @property {View<NodeRow>} nodes
 * @property {View<MoveRow>} moves
 * @property {View<IndexRow>} indexes
 * @property {View<QueryRow>} queries
 */

/**
 * Each token is a position on the ring, from 0 to 1.
 * @typedef {{ name: string, datacenter: string, up: boolean, tokens: number[] }} Member
 */

/**
 * @typedef {{ name: string, address: string, port: number, datacenter: string, rack: string, up: boolean,
 *   state: string, ownership: number, disk_bytes: number | null, memtable_bytes: number | null,
 *   damaged_files: number | null }} NodeRow
 * @typedef {{ position: number, change: string, stage: string, progress: number, down: string | null }} MoveRow
 * @typedef {{ keyspace_name: string, table_name: string, index_name: string, kind: string, target: string,
 *   state: string, progress: number, disk_bytes: number, distinct_values: number, stale_share: number,
 *   keyed_queries: number, broadcast_queries: number, advice: string | null }} IndexRow
 * @typedef {{ node: string, started_at: string, duration_micros: number, client: string, statement: string,
 *   consistency: string, nodes_read: number, broadcast: boolean, slow: boolean, error: string | null }} QueryRow
 */

/**
 * @typedef {object} Outcome
 * @property {Result | null} result
 * @property {string | null} error
 * @property {string[]} warnings
 * @property {number} micros
 * @property {string[]} readers The nodes that were asked to read.
 * @property {{ node: string, from: number, until: number }[]} waits When each answer was awaited, in microseconds.
 * @property {Step[]} steps In the order of time.
 */

/**
 * @typedef {{ columns: { name: string, number: boolean }[], rows: (string | null)[][], more: boolean }} Result
 * @typedef {{ node: string, micros: number, activity: string }} Step
 */

/** Longer than the node lets a query run. */
const QUERY_TIMEOUT_MS = 40_000;
const OVERVIEW_TIMEOUT_MS = 15_000;

/** The node does not accept the visitor's login. */
export class LoggedOut extends Error {}

/** @returns {Promise<Overview>} */
export async function fetchOverview() {
  return (await ask("api/overview", { signal: AbortSignal.timeout(OVERVIEW_TIMEOUT_MS) })).json();
}

/**
 * @param {string} statement
 * @param {string} consistency
 * @returns {Promise<Outcome>}
 */
export async function runQuery(statement, consistency) {
  const response = await ask("api/query", {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ statement, consistency }),
    signal: AbortSignal.timeout(QUERY_TIMEOUT_MS),
  });
  return response.json();
}

/**
 * Throws an error whose message is fit to show.
 * @param {string} path
 * @param {RequestInit} options
 */
async function ask(path, options) {
  const response = await fetch(new URL(path, location.origin), options).catch((cause) => {
    throw new Error("The node does not answer.", { cause });
  });
  if (response.status === 401) throw new LoggedOut("You are logged out: reload the page.");
  if (response.status === 413) throw new Error("The statement is too long for this page: use `gyre cql`.");
  if (!response.ok) throw new Error((await response.text()).trim());
  return response;
}
