// Pages are built from nodes, never from markup, so nothing that an agent wrote can become code.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | boolean | undefined>} attributes
 * @param {...(Child | Child[])} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "string") node.setAttribute(name, value);
    else if (value) node.setAttribute(name, "");
  }
  fill(node, ...children);
  return node;
}

/**
 * @param {Element} parent
 * @param {...(Child | Child[])} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren();
  for (const child of children.flat()) if (child) parent.append(child);
}

/**
 * @param {string} title
 * @param {...(Child | Child[])} children
 */
export function showPage(title, ...children) {
  document.title = `${title} · Basalt`;
  fill(landmark("main"), element("div", { class: "stack" }, ...children));
}

/** @param {"main" | "header"} tag */
export function landmark(tag) {
  return /** @type {HTMLElement} */ (document.querySelector(`body > ${tag}`));
}

/** Characters that draw nothing, or that reorder their neighbours. Tabs and newlines can be seen. */
const INVISIBLE = /((?![\t\n])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}])/u;

/** @param {string} character */
function codePoint(character) {
  return `U+${(character.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, "0")}`;
}

/**
 * Text from an agent or a database, with each invisible character spelt out.
 * @param {string} text
 */
export function foreign(text) {
  const parts = text.split(INVISIBLE);
  return element(
    "bdi",
    {},
    parts.map((part, index) => (index % 2 ? element("span", { class: "escape" }, codePoint(part)) : part)),
  );
}

/**
 * The same for places that take no nodes: attributes, titles and notifications.
 * @param {string} text
 */
export function foreignString(text) {
  return text.replace(new RegExp(INVISIBLE, "gu"), (character) => `<${codePoint(character)}>`);
}
