// Builds elements. Text only ever becomes text nodes, never markup.

/** Shows control and formatting characters as escapes, so that they hide nothing.
 * @param {string} text */
export function escapeControls(text) {
  return text.replace(/[^\P{Cc}\n\t]|\p{Cf}/gu, (c) => {
    const code = c.codePointAt(0) ?? 0;
    return code < 0x80 ? `\\x${code.toString(16).padStart(2, "0")}` : `\\u${code.toString(16).padStart(4, "0")}`;
  });
}

/** @param {Content[]} content */
function toNodes(content) {
  return content.flatMap((c) => (c ? [typeof c === "string" ? document.createTextNode(escapeControls(c)) : c] : []));
}

/** @template {Element} E
 * @param {E} element @param {Record<string, string | number>} attributes @param {Content[]} content */
function populateElement(element, attributes, content) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, escapeControls(String(value)));
  element.append(...toNodes(content));
  return element;
}

/** @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag @param {Record<string, string | number>} attributes @param {Content[]} content */
export function createElement(tag, attributes = {}, ...content) {
  return populateElement(document.createElement(tag), attributes, content);
}

/** @param {keyof SVGElementTagNameMap} tag @param {Record<string, string | number>} attributes @param {Content[]} content */
export function createSVGElement(tag, attributes, ...content) {
  return populateElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, content);
}

/** @template {HTMLElement} E
 * @param {string} id @param {new () => E} type */
export function getTypedElement(id, type) {
  const element = document.getElementById(id);
  if (!(element instanceof type)) throw new Error(`the page has no #${id}`);
  return element;
}

/** @param {string} id */
export const getElement = (id) => getTypedElement(id, HTMLElement);

/** Replaces only the children that differ, so that focus and selected text survive a refresh.
 * @param {Element} parent @param {Content[]} content */
export function updateChildren(parent, ...content) {
  const newNodes = toNodes(content);
  newNodes.forEach((node, i) => {
    const old = parent.childNodes[i];
    if (!old) parent.append(node);
    else if (old.isEqualNode(node)) return;
    else if (old instanceof Element && node instanceof Element && old.cloneNode().isEqualNode(node.cloneNode())) updateChildren(old, ...node.childNodes);
    else old.replaceWith(node);
  });
  while (parent.childNodes.length > newNodes.length) parent.lastChild?.remove();
}

/** Returns an entry of a description list, or nothing for no value.
 * @param {string} name @param {Content} value */
export function renderField(name, value, severity = "") {
  return value && createElement("div", {}, createElement("dt", {}, name), createElement("dd", { class: severity }, value));
}

/** Returns a table, or says that it is empty. A heading that starts with a space has a narrow column.
 * @param {string[]} headings @param {Content[][]} rows @param {string} emptyText */
export function renderTable(headings, rows, emptyText) {
  if (rows.length === 0) return createElement("p", { class: "empty" }, emptyText);
  /** @param {Content} cell */
  const renderCell = (cell) => createElement("td", {}, createElement("span", typeof cell === "string" ? { title: cell } : {}, cell));
  return createElement("table", {},
    createElement("thead", {}, createElement("tr", {}, ...headings.map((text) => createElement("th", { class: text.startsWith(" ") ? "narrow" : "" }, text.trim())))),
    createElement("tbody", {}, ...rows.map((cells) => createElement("tr", {}, ...cells.map(renderCell)))));
}
