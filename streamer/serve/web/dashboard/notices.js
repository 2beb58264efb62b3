// Errors, the state of the connection, and questions. All are in view however the page is scrolled.
import { h } from "./dom.js";
import { capital } from "./words.js";

const byId = (id) => document.getElementById(id);
const down = new Set();

/** Each problem stays until it is dismissed. */
export function complain(about, error) {
  const text = `${about}: ${error.message.replace(/\.$/, "")}.`;
  if ([...byId("problem").children].some((each) => each.firstChild.textContent === text)) return;
  const item = h("p", { class: "banner" }, h("span", {}, text), h("button", { class: "link", onclick: () => item.remove() }, "Dismiss"));
  byId("problem").prepend(item);
}

/** The page is up to date only while each of its `link`s is up. */
export function showConnection(link, up) {
  down[up ? "delete" : "add"](link);
  byId("connection").className = `state ${down.size ? "alerted" : "live"}`;
  byId("connection").textContent = down.size ? "Disconnected" : "Connected";
  byId("offline").hidden = !down.size;
}

export function clearNotices() {
  down.clear();
  byId("problem").replaceChildren();
  byId("offline").hidden = true;
  Object.assign(byId("connection"), { className: "state", textContent: "" });
  for (const dialog of document.querySelectorAll("dialog")) dialog.close("");
}

/** Resolves with the value of the button that was pressed; empty means cancelled. */
function showDialog(title, ...content) {
  const cancel = h("button", { type: "button", class: "link", onclick: () => dialog.close("") }, "Cancel");
  const dialog = h("dialog", { "aria-labelledby": "question" }, h("form", { method: "dialog" }, h("h2", { id: "question" }, title), content, cancel));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => (dialog.remove(), resolve(dialog.returnValue))));
}

/** `choices` are texts by value. */
export function choose(title, explanation, choices) {
  return showDialog(title, h("p", { class: "hint" }, explanation),
    Object.entries(choices).map(([value, text], at) => h("button", { value, class: !at && "primary" }, text)));
}

/** Resolves with the text, or null if cancelled. `problem` says what was wrong with the last answer. */
export async function ask(title, label, { problem, ...attributes } = {}) {
  const input = h("input", { required: "", autocomplete: "off", ...attributes });
  const answered = await showDialog(title, problem && h("p", { class: "reason", role: "alert" }, `${capital(problem)}.`),
    h("label", {}, label, input), h("button", { class: "primary", value: "yes" }, "Continue"));
  return answered ? input.value.trim() : null;
}

export const askForToken = (right, problem) => ask("Sign in", `The server's ${right} token`, { type: "password", problem });
