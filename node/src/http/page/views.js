// The tables that show `system_views`: nodes, changes of the ring, indexes and recent queries.

import { badge, find, html, table } from "./dom.js";
import { byName, bytes, counted, duration, percent, timeOfDay } from "./format.js";
import { offer } from "./query.js";
import { nodeLabel } from "./ring.js";

/** @import { IndexRow, MoveRow, NodeRow, Overview, QueryRow, View } from "./api.js" */

const MAX_QUERIES_OF_A_KIND = 25;

/**
 * What each place was last drawn from. Drawing it again would lose the reader's selection and scrolling.
 * @type {Map<string, string>}
 */
const drawn = new Map();

/** @param {Overview} overview */
export function showViews(overview) {
  fill("nodes", overview.nodes, nodes, "");
  fill("moves", { rows: overview.moves.rows, notes: [] }, moves, "");
  fill("indexes", overview.indexes, indexes, "There is no index yet.");
  fill("queries", overview.queries, queries, "No query has been slow or broadcast since the nodes started.");
}

/**
 * @template Row
 * @param {string} id
 * @param {View<Row>} view
 * @param {(rows: Row[]) => HTMLElement} draw
 * @param {string} ifEmpty
 */
function fill(id, view, draw, ifEmpty) {
  const source = JSON.stringify(view);
  if (drawn.get(id) === source) return;
  drawn.set(id, source);
  const parts = view.notes.map((note) => /** @type {HTMLElement} */ (html("p", "notice warn", note)));
  if (view.rows?.length) parts.push(draw(view.rows));
  else if (view.rows && ifEmpty) parts.push(html("p", "quiet", ifEmpty));
  find(id, HTMLDivElement).replaceChildren(...parts);
}

/** @param {NodeRow[]} rows */
function nodes(rows) {
  /** @param {NodeRow} node */
  const health = ({ up, state, damaged_files }) => {
    if (!up) return badge("bad", "down");
    if (damaged_files) return badge("bad", counted(damaged_files, "damaged file"));
    return state === "normal" ? badge("good", "up") : badge("warn", state);
  };
  const isSpread = new Set(rows.map((node) => node.datacenter)).size > 1;
  /** @param {NodeRow} node */
  const place = ({ address, port, datacenter }) =>
    `${address}${port === 9042 ? "" : ` port ${port}`}${isSpread ? `, ${datacenter}` : ""}`;
  /** @param {NodeRow} node */
  const data = ({ disk_bytes, memtable_bytes }) =>
    disk_bytes === null ? "–" : bytes(disk_bytes + (memtable_bytes ?? 0));
  return table(
    [
      { title: "Node", cell: (node) => nodeLabel(node.name) },
      { title: "State", cell: health },
      { title: "Address", kind: "minor", cell: place },
      { title: "Owns", kind: "number", cell: (node) => percent(node.ownership) },
      { title: "Data", kind: "number", cell: data },
    ],
    rows.toSorted((a, b) => byName(a.name, b.name)),
  );
}

/** @param {MoveRow[]} rows */
function moves(rows) {
  /** @param {MoveRow} move */
  const line = ({ change, stage, progress, down }) =>
    html("p", "notice warn", `${change}: ${stage}${down ? `. It needs ${down}.` : ""}`, bar(progress));
  return html("div", "", ...rows.toSorted((a, b) => a.position - b.position).map(line));
}

/** @param {IndexRow[]} rows */
function indexes(rows) {
  /** @param {IndexRow} index */
  const name = (index) => [
    html("strong", "", index.index_name),
    html("small", "", `${index.keyspace_name}.${index.table_name} (${index.target})`),
  ];
  /** @param {IndexRow} index */
  const state = ({ state, progress }) =>
    state === "ready" ? badge("good", state) : [badge("warn", `${state} ${progress}%`), bar(progress)];
  return table(
    [
      { title: "Index", cell: name },
      { title: "Kind", cell: (index) => (index.kind === "classic" ? index.kind : index.kind.toUpperCase()) },
      { title: "State", cell: state },
      { title: "Size", kind: "number", cell: (index) => bytes(index.disk_bytes) },
      { title: "Values", kind: "number", cell: (index) => index.distinct_values.toLocaleString() },
      { title: "Stale", kind: "number", cell: (index) => percent(index.stale_share) },
      { title: "Keyed reads", kind: "number", cell: (index) => index.keyed_queries.toLocaleString() },
      { title: "Broadcast reads", kind: "number", cell: (index) => index.broadcast_queries.toLocaleString() },
      { title: "Advice", kind: "prose", cell: (index) => index.advice ?? "" },
    ],
    rows,
  );
}

/** @param {QueryRow[]} rows */
function queries(rows) {
  const newestFirst = (/** @type {QueryRow} */ a, /** @type {QueryRow} */ b) =>
    b.started_at.localeCompare(a.started_at);
  const latest = [true, false].flatMap((slow) =>
    rows
      .filter((query) => query.slow === slow)
      .sort(newestFirst)
      .slice(0, MAX_QUERIES_OF_A_KIND),
  );
  /** @param {QueryRow} query */
  const statement = (query) => {
    const button = html("button", "statement", query.statement);
    button.title = "Put it in the query box";
    button.addEventListener("click", () => offer(query.statement));
    return button;
  };
  /** @param {QueryRow} query */
  const reasons = ({ slow, broadcast, error }) => [
    ...(slow ? [badge("warn", "slow")] : []),
    ...(broadcast ? [badge("", "broadcast")] : []),
    ...(error ? [badge("bad", error.replaceAll("_", " "))] : []),
  ];
  return table(
    [
      { title: "Time", cell: (query) => timeOfDay(query.started_at) },
      { title: "Statement", kind: "prose", cell: statement },
      { title: "Why", cell: reasons },
      { title: "Took", kind: "number", cell: (query) => duration(query.duration_micros) },
      { title: "Nodes read", kind: "number", cell: (query) => String(query.nodes_read) },
      { title: "Level", cell: (query) => query.consistency },
      { title: "Coordinator", cell: (query) => nodeLabel(query.node) },
      { title: "Client", cell: (query) => query.client },
    ],
    latest.sort(newestFirst),
  );
}

/** @param {number} percentage */
function bar(percentage) {
  const progress = html("progress", "");
  progress.value = percentage / 100;
  return progress;
}
