// What supervisors do about an alert: take it, add a note, close it. The server tells every page.
import { request } from "./api.js";
import { h } from "./dom.js";
import { ask, complain } from "./notices.js";
import { timeOfDay } from "./words.js";

const OUTCOMES = { real: "real", false: "a false alarm" };

export const alertKey = ({ call, started, seq }) => JSON.stringify([call, started, seq]);

/** The server has no accounts, so each supervisor says who they are, once in a tab. */
async function ownName() {
  const name = sessionStorage.getItem("erc-name") || (await ask("Who are you?", "Your name, which other supervisors will see", { maxlength: 60 }));
  if (name) sessionStorage.setItem("erc-name", name);
  return name;
}

function post({ call, started, seq }, action, by, text) {
  return request("v1/alerts", { method: "POST", body: JSON.stringify({ call, started, seq, action, by, text }) });
}

async function act(alert, action) {
  const by = await ownName();
  if (by) await post(alert, action, by).catch((error) => complain("The alert was not changed", error));
}

/** A note that could not be saved is offered again, so that it is not lost. */
async function addNote(alert) {
  const by = await ownName();
  let [value, problem] = ["", null];
  while (by && (value = await ask("Add a note", "Note", { maxlength: 500, value, problem }))) {
    try {
      return await post(alert, "note", by, value);
    } catch (error) {
      problem = `it was not saved: ${error.message}`;
    }
  }
}

export function review(alert) {
  // A double click must not also press whichever button takes this one's place.
  const button = (text, run) => h("button", { "data-key": text, onclick: ({ detail }) => detail < 2 && run() }, text);
  const action = (text, name) => button(text, () => act(alert, name));
  const closer = alert.actions.findLast(({ action }) => action === alert.outcome)?.by;
  const state = alert.outcome ? `Closed as ${OUTCOMES[alert.outcome]} by ${closer}` : alert.taken_by && `Taken by ${alert.taken_by}`;
  return h("div", { class: "review", "data-outcome": alert.outcome },
    h("div", { class: "buttons" },
      !alert.outcome && (alert.taken_by ? action("Release", "release") : action("Take", "take")),
      button("Note", () => addNote(alert)),
      alert.outcome ? action("Reopen", "reopen") : [action("Real", "real"), action("False alarm", "false")]),
    state && h("b", { class: "owner" }, state),
    alert.actions.filter(({ action }) => action === "note").map(({ at, by, text }) =>
      h("p", {}, h("span", { class: "hint" }, `${by}, ${timeOfDay(at)}: `), text)));
}
