// Elements are only ever built from nodes and text, so nothing that a user wrote can become markup.

/** For `fill`, `key` tells an element from its siblings, and `keep` leaves one that is on the page as it has become. */
function filled(element, { key, keep, style, ...attributes }, children) {
  const handlers = {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) handlers[name] = value;
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  Object.assign(element, handlers, { key, keep, handlers });
  Object.assign(element.style, style);
  for (const child of nodes(children)) element.append(child);
  return element;
}

const nodes = (children) =>
  children
    .flat(Infinity)
    .filter((child) => child || child === 0)
    .map((child) => (child instanceof Node ? child : new Text(child)));

export const h = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const identity = (node) => `${node.nodeName} ${Object.keys(node.handlers ?? {})} ${node.key}`;
const isInUse = (node) => node.contains(document.activeElement) || getSelection().containsNode(node, true);

/**
 * Makes a container's content like these new nodes, by changing what differs. So a press, the focus, selected text, an
 * open list and a scrolled one all outlive it. A handler finds its element in its event, since it may get an old one.
 */
export function fill(container, ...children) {
  const spare = Map.groupBy(container.childNodes, identity);
  const wanted = nodes(children).map((node) => updated(spare.get(identity(node))?.shift(), node));
  for (const node of [...spare.values()].flat()) node.remove();
  let place = container.firstChild;
  // Moving a node would end its use, so the others are moved around it.
  const stays = (node) => place?.compareDocumentPosition(node) === Node.DOCUMENT_POSITION_FOLLOWING && isInUse(node);
  for (const node of wanted) {
    if (node === place || stays(node)) place = node.nextSibling;
    else container.insertBefore(node, place);
  }
}

function updated(old, fresh) {
  if (!old) return fresh;
  if (old instanceof Text) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return old;
  }
  Object.assign(old, fresh.handlers);
  if (fresh.keep) return old;
  if (old instanceof HTMLTextAreaElement && old.value !== fresh.value) old.value = fresh.value;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) copy(name, old, fresh);
  fill(old, [...fresh.childNodes]);
  return old;
}

function copy(attribute, old, fresh) {
  const value = fresh.getAttribute(attribute);
  if (value === old.getAttribute(attribute) || attribute === "open") return;
  if (attribute === "style")
    old.style.cssText = value; // the content security policy refuses the attribute
  else if (value === null) old.removeAttribute(attribute);
  else old.setAttribute(attribute, value);
  // Once a user has touched a control, it no longer follows these by itself.
  if (attribute === "value" || attribute === "selected") old[attribute] = fresh[attribute];
}
