// Building elements. A string always becomes a text node, so nothing that is stored can become markup.

/** @typedef {Node | string} Child */

/**
 * @template Row
 * @typedef {{ title: string, kind?: string, cell: (row: Row) => Child | Child[] }} Column
 */

/**
 * @template {Element} Kind
 * @param {string} id
 * @param {new () => Kind} kind
 * @returns {Kind}
 */
export function find(id, kind) {
  const found = document.getElementById(id);
  if (!(found instanceof kind)) throw new Error(`The page has no ${kind.name} #${id}`);
  return found;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} classes
 * @param {Child[]} children
 */
export function html(tag, classes, ...children) {
  const element = document.createElement(tag);
  element.className = classes;
  element.append(...children);
  return element;
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Record<string, string | number>} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

/**
 * Sets variables for the style sheet.
 * @template {ElementCSSInlineStyle} Styled
 * @param {Styled} element
 * @param {Record<string, number>} variables
 */
export function styled(element, variables) {
  for (const [name, value] of Object.entries(variables)) element.style.setProperty(`--${name}`, String(value));
  return element;
}

/**
 * @template Row
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 */
export function table(columns, rows) {
  const head = html("tr", "", ...columns.map(({ title, kind = "" }) => html("th", kind, title)));
  const body = rows.map((row) =>
    html("tr", "", ...columns.map(({ kind = "", cell }) => html("td", kind, ...[cell(row)].flat()))),
  );
  return html("div", "scrolls", html("table", "", html("thead", "", head), html("tbody", "", ...body)));
}

/**
 * @param {"good" | "warn" | "bad" | ""} tone
 * @param {string} text
 */
export function badge(tone, text) {
  return html("span", `badge ${tone}`, text);
}
