// @ts-check
// Brings a part of the page in line with a newer copy. Elements that stay are not replaced, so
// they keep their focus, their ticks and their typed text.

/**
 * An element marked `data-keep` is never changed or removed.
 * @param {Element} shown
 * @param {Element} fresh
 */
export function morph(shown, fresh) {
  if (shown.hasAttribute("data-keep")) return;
  copyAttributes(shown, fresh);
  if (shown instanceof HTMLTextAreaElement) return;

  const wanted = new Set([...fresh.children].map((child) => child.id));
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const node of [...shown.childNodes].toReversed()) {
    if (node instanceof Element && node.hasAttribute("data-keep") && !wanted.has(node.id)) continue;
    const alike = spare.get(keyOf(node)) ?? [];
    alike.push(node);
    spare.set(keyOf(node), alike);
  }
  const pairs = [...fresh.childNodes].map((node) => [spare.get(keyOf(node))?.pop() ?? node, node]);
  for (const node of [...spare.values()].flat()) node.remove();

  /** @type {Node | null} */
  let previous = null;
  for (const [node, source] of pairs) {
    // Moving an element would take its focus, so one that is already further on stays there.
    const position = previous?.compareDocumentPosition(node) ?? Node.DOCUMENT_POSITION_FOLLOWING;
    const follows = node.parentNode === shown && position & Node.DOCUMENT_POSITION_FOLLOWING;
    if (!follows || !(node instanceof Element)) {
      /** @type {Node | null} */
      const next = previous ? previous.nextSibling : shown.firstChild;
      if (next !== node) shown.insertBefore(node, next);
    }
    previous = node;
    if (node === source) continue;
    if (node instanceof Element && source instanceof Element) morph(node, source);
    else if (node.nodeValue !== source.nodeValue) node.nodeValue = source.nodeValue;
  }
}

/**
 * @param {Node} node
 * @returns {string}
 */
function keyOf(node) {
  return node instanceof Element ? `${node.nodeName}#${node.id}` : node.nodeName;
}

/**
 * @param {Element} shown
 * @param {Element} fresh
 */
function copyAttributes(shown, fresh) {
  const entered = shown instanceof HTMLInputElement && shown.type === "text" ? "value" : "checked";
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === entered || value === shown.getAttribute(name)) continue;
    if (value !== null) shown.setAttribute(name, value);
    else if (name !== "open") shown.removeAttribute(name);
  }
}
