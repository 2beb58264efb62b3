// The page of one call: live while the server has it in memory, and otherwise from history.
import { link } from "./address.js";
import { getJson, request, savedToken } from "./api.js";
import { CallModel } from "./call-model.js";
import { CallView } from "./call-view.js";
import { subscribe } from "./client.js";
import { fill, h, hint } from "./dom.js";
import { downloadButton } from "./download.js";
import { complain, showConnection } from "./notices.js";
import { WALL_EVENTS } from "./wall.js";

const TYPES = [...WALL_EVENTS.types, "partial", "summary", "gap", "notice", "error"];
const KEPT_TURNS = 5000;
const NOTES = {
  waiting: "No call with this id is live. It has not begun, or it ended over five minutes ago.",
  gone: "This call ended over five minutes ago, and is not stored.",
  lost: "The server that held this call was lost. It goes on if its sender reconnects.",
  stored: "This call was cut off, or is still going on. The summary covers its stored turns.",
};

/** Holds one view at a time. The address's `turn` is selected in each, once it has that turn. */
class Frame {
  element = h("div");
  view = null;

  constructor(address) {
    this.turn = Number(address.get("turn")) || null;
  }

  show(view) {
    if (this.closed) return view.close();
    this.view?.close();
    this.view = view;
    fill(this.element, view.element);
    view.draw();
    if (view.call.turns.some(({ turn }) => turn === this.turn)) view.select(this.turn);
  }

  close() {
    this.closed = true;
    this.view?.close();
  }
}

/** With `started` in the address it is that call alone; without, whichever has the id. */
export function callPage(address, info) {
  const [id, started] = [address.get("call"), Number(address.get("started")) || null];
  const [frame, call] = [new Frame(address), new CallModel(id, KEPT_TURNS)];
  let stored = null; // its entry in history, if it was looked for and found
  let live = null; // the view of `call`, while that is the one shown
  let subscription;

  function notes() {
    const partial = stored && call.turns.at(-1)?.turn > call.turns.length;
    return [
      NOTES[call.state === "waiting" && started ? "gone" : call.state],
      partial && h("a", { href: link("", { past: stored.id, turn: frame.turn }) }, "Open the whole call in history"),
    ];
  }

  function showLive() {
    if (!live) frame.show((live = new CallView(call, { notes })));
    live.update();
  }

  async function settle() {
    const lacking = () => call.state === "waiting" || call.state === "lost";
    if (!lacking()) showLive();
    try {
      stored = info.history ? await findStored(id, started ?? call.started) : null;
      if (stored && lacking() && (stored.finished || call.state === "waiting")) {
        const view = await storedView(stored);
        if (lacking()) return frame.show(view), (live = null);
      }
    } catch (error) {
      complain("History could not be read", error);
    }
    showLive();
  }

  const open = () => new Promise((resolve) => {
    let caughtUp = false;
    subscription = subscribe({
      call: id,
      recent: KEPT_TURNS,
      types: TYPES,
      token: () => savedToken("watch"),
      onStatus(status) {
        caughtUp = false;
        status === "connected" ? call.reconnected() : showConnection("call", false);
      },
      onEvent(event) {
        if (started && event.started !== started) return;
        call.apply(event);
        if (caughtUp) showLive();
      },
      onHeartbeat(now, first) {
        call.tick(now, first);
        if (call.state === "live") live?.update();
        if (!first) return;
        caughtUp = true;
        showConnection("call", true);
        // A stored call that is being read is left alone.
        if (live || !frame.view || call.state === "live") settle().then(resolve);
      },
    });
  });

  function close() {
    subscription?.close();
    showConnection("call", true);
    frame.close();
  }

  return { element: frame.element, open, close };
}

export function storedCallPage(address) {
  const frame = new Frame(address);
  async function open() {
    try {
      frame.show(await storedView(await getJson(`v1/history/${Number(address.get("past"))}/about`)));
    } catch (error) {
      fill(frame.element, h("div", { class: "empty" }, h("h1", { tabindex: -1 }, "This call cannot be shown"), hint(error.message)));
    }
  }
  return { element: frame.element, open, close: () => frame.close() };
}

async function findStored(call, started) {
  const found = await getJson(`v1/history?${new URLSearchParams({ call, ...(started && { started }) })}`);
  return found[0] ?? null;
}

async function storedView(stored) {
  const path = `v1/history/${stored.id}`;
  const [lines, hindsight, labels] = await Promise.all([
    request(path).then((response) => response.text()), getJson(`${path}/hindsight`), getJson(`${path}/corrections`),
  ]);
  const call = new CallModel(stored.call, Infinity);
  for (const line of lines.split("\n").filter(Boolean)) call.apply(JSON.parse(line));
  if (hindsight) call.apply(hindsight);
  if (call.state !== "ended") call.state = "lost";
  call.started = stored.started;

  let saving = Promise.resolve(); // one after another, so that the last label typed is the one kept
  function save(turn, label) {
    return (saving = saving.then(async () => {
      labels[turn] = await getJson(`${path}/corrections/${turn}?${new URLSearchParams({ label })}`, { method: "PUT" });
      if (!labels[turn]) delete labels[turn];
    }).catch((error) => complain("The label was not saved", error)));
  }

  const actions = [["Export CSV", "csv"], ["Export JSON lines", "jsonl"]].map(([text, format]) =>
    downloadButton(text, () => `${path}?format=${format}`, `${call.id}.${format}`));
  return new CallView(call, { actions, corrections: { labels, save }, notes: () => [call.state === "lost" && NOTES.stored] });
}
