// The ring as a picture: a band of token ranges for each datacenter, and the nodes within.

import { find, html, styled, svg } from "./dom.js";

/** @import { Member } from "./api.js" */

const BANDS = { outer: 192, width: 22, mostWidth: 44, gap: 3 };
/** The part of the ring that is left blank between two ranges. */
const SEAM = 0.0022;
const ORBIT = 98;
const HUES = [255, 165, 70, 330, 210, 125, 295, 45];

const picture = find("ring", SVGSVGElement);

/** @type {Member[]} */
let members = [];
let coordinator = "";
/** @type {string[]} */
let readers = [];

/**
 * @param {Member[]} all
 * @param {string} own The node that serves the page.
 */
export function showRing(all, own) {
  [members, coordinator] = [all, own];
  draw();
}

/**
 * Lights up these nodes and dims the rest. With none, all are shown alike.
 * @param {string[]} names
 */
export function lightUp(names) {
  readers = names;
  draw();
}

export function countMembers() {
  return members.length;
}

/**
 * Gives an element the colour of a node.
 * @template {ElementCSSInlineStyle} Styled
 * @param {Styled} element
 * @param {string} name
 */
export function coloured(element, name) {
  const position = Math.max(members.map((member) => member.name).indexOf(name), 0);
  return styled(element, { hue: HUES[position % HUES.length] + 17 * Math.floor(position / HUES.length) });
}

/** @param {string} name */
export function nodeLabel(name) {
  return coloured(html("span", "node-label", name), name);
}

function draw() {
  const ranges = rangesByNode();
  const from = seat(members.findIndex((member) => member.name === coordinator));
  const calls = members.flatMap(({ name }, position) => {
    const to = seat(position);
    const path = svg("path", { class: "call", d: `M${from.x} ${from.y}Q0 0 ${to.x} ${to.y}` });
    return readers.includes(name) && name !== coordinator ? [coloured(path, name)] : [];
  });
  const nodes = members.map((member, position) => {
    const light = readers.length === 0 ? "" : readers.includes(member.name) ? "lit" : "dim";
    const classes = `node ${member.up ? "up" : "down"} ${light}`;
    const title = svg("title", {}, `${member.name} in ${member.datacenter} is ${member.up ? "up" : "down"}`);
    const parts = [title, ...(ranges.get(member.name) ?? []), disc(member, position)];
    return coloured(svg("g", { class: classes, "data-node": member.name }, ...parts), member.name);
  });
  picture.replaceChildren(...calls, ...nodes);
}

/** A token ends the range that its node owns, and the one before it in the datacenter begins it. */
function rangesByNode() {
  const datacenters = [...new Set(members.map((member) => member.datacenter))];
  const step = Math.min(BANDS.width + BANDS.gap, BANDS.mostWidth / datacenters.length);
  /** @type {Map<string, SVGElement[]>} */
  const ranges = new Map(members.map(({ name }) => [name, []]));
  datacenters.forEach((datacenter, band) => {
    const tokens = members
      .filter((member) => member.datacenter === datacenter)
      .flatMap(({ name, tokens }) => tokens.map((end) => ({ name, end })))
      .sort((a, b) => a.end - b.end);
    tokens.forEach(({ name, end }, at) => {
      const start = at === 0 ? tokens[tokens.length - 1].end - 1 : tokens[at - 1].end;
      ranges.get(name)?.push(arc(start, end, BANDS.outer - step * (band + 0.5), step - BANDS.gap));
    });
  });
  return ranges;
}

/**
 * @param {number} start
 * @param {number} end
 * @param {number} radius
 * @param {number} width
 */
function arc(start, end, radius, width) {
  const seam = Math.min(SEAM, (end - start) / 4);
  const [from, to] = [point(start + seam / 2, radius), point(end - seam / 2, radius)];
  const d = `M${from.x} ${from.y}A${radius} ${radius} 0 ${Number(end - start > 0.5)} 1 ${to.x} ${to.y}`;
  return svg("path", { class: "range", d, "stroke-width": width });
}

/**
 * @param {Member} member
 * @param {number} position
 */
function disc({ name, up }, position) {
  const { x, y } = seat(position);
  const radius = Math.min(32, (2.4 * ORBIT) / members.length);
  const label = name.length > 9 ? `…${name.slice(-8)}` : name;
  const note = up ? (name === coordinator ? "this node" : "") : "down";
  return svg(
    "g",
    { transform: `translate(${x} ${y}) scale(${radius / 32})` },
    svg("circle", { class: "halo", r: 41 }),
    svg("circle", { class: "disc", r: 32 }),
    svg("text", { class: "name", y: note ? -4 : 0, "font-size": Math.min(17, 92 / label.length) }, label),
    svg("text", { class: "note", y: 13 }, note),
  );
}

/** @param {number} position */
function seat(position) {
  return point(position / members.length, members.length > 1 ? ORBIT : 0);
}

/**
 * @param {number} turn Clockwise from the top, where 1 is all the way round.
 * @param {number} radius
 */
function point(turn, radius) {
  return { x: radius * Math.sin(2 * Math.PI * turn), y: -radius * Math.cos(2 * Math.PI * turn) };
}
