// The page of one call: live while the server has it in memory, and otherwise from history.
import { link } from "./address.js";
import { getJson, request, savedToken } from "./api.js";
import { CallModel } from "./call-model.js";
import { CallView } from "./call-view.js";
import { subscribe } from "./client.js";
import { fill, h, hint } from "./dom.js";
import { downloadButton } from "./download.js";
import { complain, showConnection } from "./notices.js";
import { alertKey, review } from "./review.js";
import { recordingOf } from "./sending.js";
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
  #statuses = new Map(); // of alerts, by key

  constructor(address, info, feed) {
    Object.assign(this, { info, feed, turn: Number(address.get("turn")) || null });
    feed.onStatus = (status) => status.call === (this.view?.call.id ?? status.call) && this.note(status);
    feed.statuses.forEach(feed.onStatus);
  }

  /** History may be a moment behind the feed. */
  note(status) {
    const key = alertKey(status);
    if (status.actions.length >= (this.#statuses.get(key)?.actions.length ?? 0)) this.#statuses.set(key, status);
    this.view?.update();
  }

  makeView(call, options) {
    const statusOf = ({ seq }) => this.#statuses.get(alertKey({ call: call.id, started: call.started, seq }));
    return new CallView(call, {
      review: (alert) => statusOf(alert) && review(statusOf(alert)),
      audio: () => recordingOf(call.id),
      recorder: this.info.recording_url,
      ...options,
    });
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
    this.feed.onStatus = () => {};
    this.view?.close();
  }
}

/** With `started` in the address it is that call alone; without, whichever has the id. */
export function callPage(address, info, feed) {
  const [id, started] = [address.get("call"), Number(address.get("started")) || null];
  const [frame, call] = [new Frame(address, info, feed), new CallModel(id, KEPT_TURNS)];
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
    if (!live) frame.show((live = frame.makeView(call, { notes })));
    live.update();
  }

  async function settle() {
    const lacking = () => call.state === "waiting" || call.state === "lost";
    if (!lacking()) showLive();
    try {
      stored = info.history ? await findStored(id, started ?? call.started) : null;
      if (stored && lacking() && (stored.finished || call.state === "waiting")) {
        const view = await storedView(stored, frame);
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
        if (call.state === "live" || recordingOf(id)) live?.update(); // a recording is whole just after its call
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

export function storedCallPage(address, info, feed) {
  const frame = new Frame(address, info, feed);
  async function open() {
    try {
      frame.show(await storedView(await getJson(`v1/history/${Number(address.get("past"))}/about`), frame));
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

async function storedView(stored, frame) {
  const path = `v1/history/${stored.id}`;
  const [lines, hindsight, labels, statuses] = await Promise.all([
    request(path).then((response) => response.text()), ...["hindsight", "corrections", "alerts"].map((part) => getJson(`${path}/${part}`)),
  ]);
  statuses.forEach((status) => frame.note(status));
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
  return frame.makeView(call, { actions, corrections: { labels, save }, notes: () => [call.state === "lost" && NOTES.stored] });
}
