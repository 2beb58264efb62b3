import { mark, unsure, verdict } from "./words.js";

/** Make an element. Strings become text nodes, so that no call id or name is ever markup. */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (name === "share") element.style.setProperty("--share", value);
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(2).filter((child) => child || child === 0));
  return element;
}

/** Run `change`, and keep the keyboard on the element with the same `data-key`. */
export function keepingFocus(root, change) {
  const key = root.contains(document.activeElement) && document.activeElement.dataset.key;
  change();
  if (key) root.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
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

export function emotionChip(turn) {
  const attributes = { class: unsure(turn) ? "chip unsure" : "chip", "data-emotion": turn.emotion };
  return h("span", attributes, h("i", { "aria-hidden": "true" }, mark(turn.emotion)), verdict(turn));
}

export function table(headings, rows) {
  const head = h("tr", {}, headings.map((text) => h("th", { scope: "col" }, text)));
  const body = rows.map((cells) => h("tr", {}, cells.map((cell) => h("td", {}, cell))));
  return h("div", { class: "scroll" }, h("table", {}, h("thead", {}, head), h("tbody", {}, body)));
}
