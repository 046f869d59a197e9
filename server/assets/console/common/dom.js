// Draws descriptions of elements into the page. Elements that stay are changed in place, so that
// a redraw keeps focus, selection and a click under way. A string only ever becomes a text node.

const SVG = "http://www.w3.org/2000/svg";
const CONTROLS = "button, a[href], input, select, summary";
const drawn = new WeakMap();

export const byId = (id) => document.getElementById(id);
export const inputById = (id) => /** @type {HTMLInputElement} */ (byId(id));

/**
 * `selector` is a tag with its classes, as in "p.note". Of the `attributes`, `key` tells siblings
 * apart, `on…` are handlers, `css` holds style properties, and null or false leaves one out.
 */
export function h(selector, attributes, ...children) {
  return { selector, attributes: attributes ?? {}, children };
}

export function render(parent, ...children) {
  const focused = parent.contains(document.activeElement) ? document.activeElement : null;
  const place = focused && peersOf(focused, parent).indexOf(focused);
  updateChildren(parent, children);
  if (focused && focused !== document.activeElement) {
    (focused.isConnected ? focused : heirOf(focused, place, parent))?.focus({
      preventScroll: true,
    });
  }
}

/**
 * Sets a field, unless it only differs by the spaces that are being typed around its value.
 * @param {HTMLInputElement} input
 * @param {string} value
 */
export function showValue(input, value) {
  if (input.value.trim() !== value.trim()) input.value = value;
}

/** Says something to a screen reader. */
export function announce(text) {
  byId("announcement").textContent = text;
}

function peersOf(control, parent) {
  return [...parent.querySelectorAll(CONTROLS)].filter(
    (peer) => peer.className === control.className,
  );
}

/** What takes the focus of a control that is gone: the one now in its place, or else the region. */
function heirOf(control, place, parent) {
  const peers = peersOf(control, parent);
  return peers[place] ?? peers.at(-1) ?? parent.closest("[tabindex]");
}

function updateChildren(parent, children) {
  const wanted = identified(children);
  const kept = new Map();
  for (const node of [...parent.childNodes]) {
    const identity = drawn.get(node)?.identity;
    if (wanted.has(identity)) kept.set(identity, node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const [identity, child] of wanted) {
    const node = kept.get(identity) ?? create(child, parent);
    if (child.selector) updateElement(node, child);
    else if (node.data !== String(child)) node.data = child;
    drawn.set(node, { identity, attributes: child.attributes });
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function identified(children) {
  const [result, counts] = [new Map(), new Map()];
  for (const child of children.flat(Infinity)) {
    if (child == null || child === false || child === "") continue;
    const kind = `${child.selector} ${child.attributes?.key}`;
    counts.set(kind, (counts.get(kind) ?? 0) + 1);
    result.set(`${counts.get(kind)} ${kind}`, child);
  }
  return result;
}

function create({ selector }, parent) {
  if (!selector) return document.createTextNode("");
  const [tag, ...classes] = selector.split(".");
  const element = document.createElementNS(tag === "svg" ? SVG : parent.namespaceURI, tag);
  if (classes.length) element.classList.add(...classes);
  return element;
}

function updateElement(element, { attributes, children }) {
  const before = drawn.get(element)?.attributes ?? {};
  for (const name of Object.keys({ ...before, ...attributes })) {
    const value = attributes[name];
    if (name === "key" || value === before[name]) continue;
    // A handler that returned false would cancel its event.
    if (name.startsWith("on")) element[name] = (event) => void value(event);
    else if (name === "css") setStyles(element, value);
    else if (value == null || value === false) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : value);
    // Once the user has touched a control, it no longer follows these attributes.
    if (name === "selected") element.selected = Boolean(value);
    if (name === "value" && element.type === "text") showValue(element, String(value ?? ""));
  }
  updateChildren(element, children);
}

// The content security policy forbids style attributes, but not the object model.
function setStyles(element, styles = {}) {
  for (const [name, value] of Object.entries(styles)) element.style.setProperty(name, value);
}
