import { mark, unsure, verdict } from "./words.js";

const HOLD_MS = 800; // after the pointer last moved
const LONGEST_HOLD_MS = 4000;
const handlersOf = new WeakMap();

/** Make an element. Strings become text nodes, so that no call id or name is ever markup. */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) {
      element[name] = value;
      handlersOf.set(element, [...(handlersOf.get(element) ?? []), name]);
    } else if (name === "share") element.style.setProperty("--share", value);
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  return fill(element, ...children);
}

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** Replace the children. For what is drawn again and again, use `patch`. */
export function fill(element, ...children) {
  element.replaceChildren(...present(children));
  return element;
}

/**
 * Make `element` look as if it had these newly made children, by changing those that it has.
 * So a click under way, the focus, a selection, typed text and scroll positions all survive.
 * Children are matched by tag and `data-key`, and then in order.
 */
export function patch(element, ...children) {
  const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;
  const old = Map.groupBy(element.childNodes, identity);
  arrange(element, present(children).map((child) => {
    const fresh = child instanceof Node ? child : new Text(child);
    const kept = old.get(identity(fresh))?.shift();
    return kept ? morph(kept, fresh) : fresh;
  }));
}

/** Make `kept` look like `fresh`, which is then of no more use. */
export function morph(kept, fresh) {
  if (kept instanceof Text) {
    if (kept.data !== fresh.data) kept.data = fresh.data;
    return kept;
  }
  for (const name of kept.getAttributeNames()) if (!fresh.hasAttribute(name)) kept.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    if (kept.getAttribute(name) === value) continue;
    if (name === "style") kept.style.cssText = value; // the content security policy bars the attribute
    else kept.setAttribute(name, value);
  }
  for (const name of [...(handlersOf.get(kept) ?? []), ...(handlersOf.get(fresh) ?? [])]) kept[name] = fresh[name];
  handlersOf.set(kept, handlersOf.get(fresh));
  patch(kept, [...fresh.childNodes]);
  return kept;
}

/** Put `nodes` in order, and touch none that is already in place. */
export function arrange(parent, nodes) {
  const [wanted, focused] = [new Set(nodes), document.activeElement];
  for (const node of [...parent.childNodes]) if (!wanted.has(node)) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
  if (focused !== document.activeElement && parent.contains(focused)) focused.focus({ preventScroll: true });
}

/** A long list, in which only the rows that have changed are made again. */
export class Rows {
  #rows = new Map(); // by key: { node, inputs }

  constructor(element) {
    this.element = element;
  }

  /** `describe` gives an item's key, and then all else that its row depends on. */
  draw(items, describe, render) {
    const rows = new Map();
    for (const item of items) {
      const [key, ...inputs] = describe(item);
      const row = this.#rows.get(key) ?? { node: render(item), inputs };
      if (inputs.some((input, at) => input !== row.inputs[at])) morph(row.node, render(item));
      rows.set(key, { node: row.node, inputs });
    }
    this.#rows = rows;
    arrange(this.element, [...rows.values()].map(({ node }) => node));
  }

  node(key) {
    return this.#rows.get(key)?.node;
  }
}

/** Gives a function that says whether someone is aiming at `element`, so that its rows should not move. */
export function pointerHold(element) {
  let usedAt = -Infinity;
  let freeAt = 0;
  element.onpointermove = element.onpointerdown = () => (usedAt = performance.now());
  element.onpointerleave = ({ pointerType }) => pointerType === "mouse" && (usedAt = -Infinity);
  return () => {
    const now = performance.now();
    const held = now - usedAt < HOLD_MS && now - freeAt < LONGEST_HOLD_MS;
    if (!held) freeAt = now;
    return held;
  };
}

/** Call `draw` soon after each request, but no more often than every `ms`. */
export function throttled(draw, ms) {
  let timer = null;
  let drawnAt = -Infinity;
  return () => {
    timer ??= setTimeout(() => {
      timer = null;
      drawnAt = performance.now();
      draw();
    }, Math.max(20, drawnAt + ms - performance.now()));
  };
}

export const hint = (...text) => h("p", { class: "hint" }, text);
export const panel = (title, ...rest) => h("section", { class: "panel" }, h("h2", {}, title), rest);

export function emotionChip(turn) {
  const attributes = { class: unsure(turn) ? "chip unsure" : "chip", "data-emotion": turn.emotion };
  return h("span", attributes, h("i", { "aria-hidden": "true" }, mark(turn.emotion)), verdict(turn));
}

/** On a narrow screen each row becomes a block, and each cell shows its own heading. */
export function table(headings, rows) {
  const head = h("tr", {}, headings.map((text) => h("th", { scope: "col" }, text)));
  const body = rows.map((cells) => h("tr", {}, cells.map((cell, at) => h("td", { "data-heading": headings[at] }, cell))));
  return h("table", {}, h("thead", {}, head), h("tbody", {}, body));
}
