// The query box: runs a statement, and shows the nodes that it read, its timeline and its rows.

import { runQuery } from "./api.js";
import { badge, find, html, styled, table } from "./dom.js";
import { byName, counted, duration } from "./format.js";
import { coloured, countMembers, lightUp, nodeLabel } from "./ring.js";

/** @import { Outcome, Result, Step } from "./api.js" */

const form = find("query", HTMLFormElement);
const statement = find("statement", HTMLTextAreaElement);
const consistency = find("consistency", HTMLSelectElement);
const button = find("run", HTMLButtonElement);
const output = find("outcome", HTMLDivElement);

/** @param {() => void} afterwards Called when a statement has run. */
export function startQueryBox(afterwards) {
  statement.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) button.click();
  });
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    button.disabled = true;
    await runQuery(statement.value, consistency.value).then(show, (/** @type {Error} */ error) => {
      lightUp([]);
      output.replaceChildren(html("p", "notice bad", error.message));
    });
    button.disabled = false;
    afterwards();
  });
}

/**
 * Puts a statement in the box, for the user to run.
 * @param {string} text
 */
export function offer(text) {
  statement.value = text;
  statement.focus();
}

/** @param {Outcome} outcome */
function show(outcome) {
  const { result, error, warnings, readers } = outcome;
  lightUp(readers);
  output.replaceChildren(
    ...(error === null ? [] : [html("p", "notice bad", error)]),
    ...(result || readers.length > 0 ? [verdict(outcome)] : []),
    ...warnings.map((warning) => html("p", "notice warn", warning)),
    ...(readers.length > 0 ? [timeline(outcome)] : []),
    ...(result && result.rows.length > 0 ? [rows(result)] : []),
  );
}

/** @param {Outcome} outcome */
function verdict({ result, readers, micros }) {
  const reach = readers.length > 0 ? `Read ${readers.length} of ${counted(countMembers(), "node")}` : "Read no replica";
  const line = html("p", "verdict", html("strong", "", reach), badge("", duration(micros)));
  if (result) line.append(badge("", counted(result.rows.length, "row") + (result.more ? ", and perhaps more" : "")));
  return line;
}

/**
 * A lane for each node, with a bar while its answer was awaited and a tick for each event; and the events as a list.
 * @param {Outcome} outcome
 */
function timeline({ steps, waits, micros }) {
  const whole = Math.max(micros, ...steps.map((step) => step.micros), 1);
  /** @param {Step} step */
  const tick = (step) => {
    const mark = styled(html("span", "tick"), { at: step.micros / whole });
    mark.title = `${duration(step.micros)}: ${step.activity}`;
    return mark;
  };
  const nodes = [...new Set([...steps, ...waits].map(({ node }) => node))].sort(byName);
  const lanes = nodes.flatMap((node) => {
    const ticks = steps.filter((step) => step.node === node).map(tick);
    const bars = waits
      .filter((wait) => wait.node === node)
      .map(({ from, until }) => styled(html("span", "wait"), { at: from / whole, until: until / whole }));
    return [nodeLabel(node), coloured(html("div", "lane", ...bars, ...ticks), node)];
  });
  const axis = html("div", "axis", html("span", "", "0"), html("span", "", duration(whole)));
  const events = table(
    [
      { title: "At", kind: "number", cell: (step) => duration(step.micros) },
      { title: "Node", cell: (step) => nodeLabel(step.node) },
      { title: "Event", kind: "prose", cell: (step) => step.activity },
    ],
    steps,
  );
  const list = html("details", "", html("summary", "", counted(steps.length, "event")), events);
  return html("div", "timeline", html("div", "lanes", ...lanes, axis), list);
}

/** @param {Result} result */
function rows({ columns, rows }) {
  const shown = columns.map(({ name, number }, at) => ({
    title: name,
    kind: number ? "number" : "value",
    cell: (/** @type {(string | null)[]} */ row) => row[at] ?? html("span", "quiet", "null"),
  }));
  return html("div", "result", table(shown, rows));
}
