// The dashboard: signing in, its connection, and which page is shown.
import { restoreScroll, route, saveScroll } from "./address.js";
import { getJson, isAboutToken, saveToken, savedToken } from "./api.js";
import { callPage, storedCallPage } from "./call-page.js";
import { subscribe } from "./client.js";
import { fill, h, hint } from "./dom.js";
import { historyPage } from "./history-page.js";
import { askForToken, clearNotices, complain, showConnection } from "./notices.js";
import { abandonUploads, forgetRecordings, sendFiles, stopMicrophone, toggleMicrophone } from "./sending.js";
import { trendsPage } from "./trends-page.js";
import { WALL_EVENTS, Wall } from "./wall.js";

const INFO_EVERY_MS = 5000;

const byId = (id) => document.getElementById(id);
const main = document.querySelector("main");

let session = null; // while signed in: { wall, subscription, info }
let shown = null; // { page, tab, address }; the address is set once its scroll position is restored

function leavePage() {
  if (shown?.address != null) saveScroll(shown.address);
  shown?.page.close?.();
  shown = null;
}

/** A page has an `element`, and may have `open`, which resolves when it is drawn, and `close`. */
function pageOf(address) {
  const { wall, info } = session;
  if (address.get("call")) return [callPage(address, info, wall.feed)];
  if (address.has("past")) return [storedCallPage(address, info, wall.feed)];
  if (address.has("history")) return [historyPage(address), "history"];
  if (address.has("trends")) return [trendsPage(address), "trends"];
  return [wall, "live"];
}

async function showPage() {
  if (!session?.info) return;
  leavePage();
  const [page, tab] = pageOf(route());
  const current = (shown = { page, tab });
  fill(main, page.element);
  for (const each of document.querySelectorAll("nav a")) each.ariaCurrent = each.id === tab ? "page" : null;
  await page.open?.();
  if (shown !== current) return;
  if (!main.contains(document.activeElement)) main.querySelector("h1")?.focus({ preventScroll: true });
  restoreScroll(location.hash);
  noteAddress();
}

/** Each tab leads back to the filters that it last had. */
function noteAddress() {
  if (!shown) return;
  shown.address = location.hash;
  if (shown.tab) byId(shown.tab).href = location.hash || "#";
}

async function loadInfo(current) {
  const info = await getJson("v1/info");
  info.skipping = info.words === "skipping";
  if (session !== current) return;
  const first = !current.info;
  current.info = Object.assign(current.info ?? {}, info);
  for (const each of document.querySelectorAll("[data-needs]")) each.hidden = !info[each.dataset.needs];
  if (first) showPage();
}

function connect() {
  const wall = new Wall();
  const current = (session = { wall });
  current.subscription = subscribe({
    ...WALL_EVENTS,
    token: () => savedToken("watch"),
    onEvent: (event) => wall.apply(event),
    onStatus(status) {
      if (status === "connected") return wall.reconnected();
      showConnection("wall", false);
      abandonUploads();
    },
    onHeartbeat(now, first) {
      wall.tick(now, first);
      if (!first) return;
      showConnection("wall", true);
      loadInfo(current).catch((error) => complain("The dashboard did not load", error));
    },
    onRefused(refusal) {
      if (!isAboutToken(refusal)) return complain("The server refused the connection", new Error(refusal.reason));
      const problem = savedToken("watch") && refusal.reason;
      signOut();
      signIn(problem);
    },
  });
}

/** Nothing of any call stays on the page, or in the tab's storage. */
function signOut() {
  leavePage();
  session?.subscription.close();
  session = null;
  stopMicrophone();
  abandonUploads();
  forgetRecordings();
  sessionStorage.clear();
  clearNotices();
  document.title = "erc-stream";
  for (const each of document.querySelectorAll("[data-needs]")) each.hidden = true;
  fill(main, h("div", { class: "empty" }, h("h1", {}, "Signed out"), hint("This server needs its watch token."),
    h("button", { class: "primary", onclick: () => signIn() }, "Sign in")));
}

async function signIn(problem) {
  const token = await askForToken("watch", problem);
  if (token === null) return;
  saveToken("watch", token);
  fill(main);
  connect();
}

byId("sign-out").onclick = signOut;
byId("microphone").onclick = toggleMicrophone;
byId("recording").onclick = () => byId("files").click();
byId("files").onchange = ({ target }) => {
  sendFiles([...target.files]);
  target.value = "";
};
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  sendFiles([...event.dataTransfer.files]);
};
history.scrollRestoration = "manual";
addEventListener("hashchange", showPage);
addEventListener("amend", noteAddress);
addEventListener("pagehide", () => shown?.address != null && saveScroll(shown.address));
// A server that cannot be reached has a banner of its own.
setInterval(() => session?.info && byId("offline").hidden && loadInfo(session).catch(() => {}), INFO_EVERY_MS);
connect();
