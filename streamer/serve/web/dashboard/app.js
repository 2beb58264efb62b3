// The dashboard: its connection, its pages, and the ways to start a call from it.
import { askForToken, get, savedToken } from "./api.js";
import { CallModel } from "./call-model.js";
import { CallView } from "./call-view.js";
import { decodeRecording, sendMicrophone, sendRecording } from "./capture.js";
import { subscribe } from "./client.js";
import { fill, h } from "./dom.js";
import { historyView, pastCallView } from "./history-view.js";
import { Wall, callLink } from "./wall.js";

const WALL_TYPES = ["call_start", "turn", "alert", "call_end", "hindsight"]; // asking makes the server work it out
const CALL_TYPES = [...WALL_TYPES, "partial", "summary", "gap", "notice", "error"];
const KEPT_TURNS = 5000;

const byId = (id) => document.getElementById(id);
const wall = new Wall();
let needsTokens = false;
let leavePage = () => {};
let microphone = null;

function complain(error) {
  const dismiss = h("button", { class: "link", onclick: () => fill(byId("problem")) }, "Dismiss");
  fill(byId("problem"), h("p", { class: "banner" }, `${error.message} `, dismiss));
}

/** A websocket does not say why it was refused, so ask over HTTP before each connection. */
async function checkedToken() {
  try {
    const info = await (await get("v1/info")).json();
    needsTokens = info.tokens;
    byId("history").hidden = !info.history;
    return savedToken("watch");
  } catch (error) {
    if (error.status === 401 || (error.status === 403 && savedToken("watch"))) await askForToken("watch");
    else if (error.status) complain(error);
    throw error;
  }
}

function showConnection(status) {
  const up = status === "connected";
  if (up) wall.connected();
  byId("connection").className = `state ${up ? "live" : "alerted"}`;
  byId("connection").textContent = up ? "Connected" : "Disconnected";
  byId("offline").hidden = up;
}

function liveCallView(id) {
  const view = new CallView(new CallModel(id, KEPT_TURNS));
  const onEvent = (event) => {
    view.call.apply(event);
    view.update();
  };
  const subscription = subscribe({ call: id, since: 0, types: CALL_TYPES, token: () => savedToken("watch"), onEvent });
  const close = () => {
    subscription.close();
    view.close();
  };
  return { element: view.element, draw: () => view.draw(), close };
}

async function showPage() {
  const address = location.hash;
  const route = new URLSearchParams(address.slice(1));
  let page = wall;
  if (route.get("call")) page = liveCallView(route.get("call"));
  else if (route.has("history")) page = { element: historyView(complain) };
  else if (route.has("past")) page = await pastCallView(route.get("past"), complain);
  if (address !== location.hash) return;
  leavePage();
  leavePage = () => page.close?.();
  fill(document.querySelector("main"), page.element);
  page.draw?.();
  byId("live").ariaCurrent = page === wall ? "page" : null;
  byId("history").ariaCurrent = route.has("history") ? "page" : null;
  page.element.querySelector("h1").focus({ preventScroll: true });
  scrollTo(0, 0);
}

async function startCall(send) {
  if (needsTokens && !savedToken("send")) await askForToken("send");
  const sending = await send().catch((error) => {
    if (error.refused) sessionStorage.removeItem("erc-send-token"); // it may be the token
    throw error;
  });
  fill(byId("problem"));
  location.hash = callLink(sending.call);
  return sending;
}

async function toggleMicrophone() {
  const button = byId("microphone");
  if (microphone) return microphone.stop?.();
  microphone = {};
  try {
    microphone = await startCall(sendMicrophone);
    button.textContent = "Stop my microphone";
    button.classList.add("recording");
    await microphone.done;
  } finally {
    microphone = null;
    button.textContent = "Use my microphone";
    button.classList.remove("recording");
  }
}

/** Asked every time, so that an agent is never scored by oversight. Empty means cancelled. */
function askForRoles(channels) {
  const dialog = byId(channels === 1 ? "roles-mono" : "roles");
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue)));
}

async function sendFiles(files) {
  for (const file of files) {
    try {
      const audio = await decodeRecording(file);
      if (audio.numberOfChannels > 2) throw new Error(`${file.name} has over two channels; use “erc-stream send”.`);
      const roles = await askForRoles(audio.numberOfChannels);
      if (roles) await (await startCall(() => sendRecording(file.name, audio, roles))).done;
    } catch (error) {
      complain(error);
    }
  }
}

byId("microphone").onclick = () => toggleMicrophone().catch(complain);
byId("recording").onclick = () => byId("files").click();
byId("files").onchange = ({ target }) => sendFiles([...target.files]).finally(() => (target.value = ""));
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  sendFiles([...event.dataTransfer.files]);
};
onhashchange = () => showPage().catch(complain);

let shown = false;
subscribe({
  types: WALL_TYPES,
  token: checkedToken,
  onEvent: (event) => wall.apply(event),
  onStatus(status) {
    showConnection(status);
    if (status === "connected" && !shown) onhashchange();
    shown ||= status === "connected";
  },
});
