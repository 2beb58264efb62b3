import { clock } from "./words.js";

/** What a page knows of one call. It keeps only the latest `keep` turns and alerts. */
export class CallModel {
  constructor(id, keep) {
    this.id = id;
    this.keep = keep;
    this.reset();
  }

  reset() {
    this.parties = [];
    this.labels = [];
    this.metadata = {};
    this.chat = false;
    this.turns = [];
    this.asHeard = null; // the live turns, while `turns` are those in hindsight
    this.alerts = [];
    this.raised = new Map();
    this.latest = new Map(); // each speaker's last turn
    this.partials = new Map();
    this.notes = new Set();
    this.summary = null;
    this.revisions = new Map(); // by turn, once the call has ended
    this.time = 0;
    this.state = "waiting"; // then live, and ended or lost
  }

  apply(event) {
    if (event.type === "turn" && event.channel === null) {
      event = { ...event, start: event.turn - 0.9, end: event.turn }; // on an axis of turns
      this.chat = true;
    }
    // In a long call, the `call_start` may be older than what the server still has.
    if (event.seq && (this.state === "waiting" || this.state === "lost")) this.state = "live";
    switch (event.type) {
      case "call_start":
        this.reset();
        Object.assign(this, { parties: event.parties, labels: event.labels, metadata: event.metadata ?? {}, chat: event.rate === null, state: "live" });
        break;
      case "partial":
        this.#dropPartials(event.channel);
        if (this.parties.some(({ speaker }) => speaker === event.speaker)) this.partials.set(event.speaker, event);
        break;
      case "turn":
        this.#dropPartials(event.channel);
        this.latest.set(event.speaker, event);
        this.#remember(this.turns, event);
        if (!this.parties.some(({ speaker }) => speaker === event.speaker)) {
          this.parties = [...this.parties, { ...event, scored: event.emotion !== null }];
        } else if (this.parties.some(({ speaker, role }) => speaker === event.speaker && role !== event.role)) {
          this.parties = this.parties.map((party) => (party.speaker === event.speaker ? { ...event, scored: event.emotion !== null } : party));
        }
        break;
      case "alert":
        this.#remember(this.alerts, event);
        this.raised[event.state === "raised" ? "set" : "delete"](`${event.speaker} ${event.rule}`, event);
        break;
      case "gap":
        if (event.lost === "call") {
          this.state = "lost";
          this.notes.add("The server that held this call was lost. It goes on if its sender reconnects.");
          break;
        }
        this.notes.add(`Some ${event.lost === "audio" ? "audio was" : "events were"} lost.`);
        if (event.lost === "events" && event.events === null && this.state === "live") this.state = "lost";
        break;
      case "hindsight":
        this.revisions = new Map(event.turns.slice(-this.keep).map((each) => [each.turn, each]));
        break;
      case "notice":
        this.notes.add(`Someone is ${event.message}.`);
        break;
      case "error":
        this.notes.add(`The call ended early: ${event.message}.`);
        break;
      case "call_end":
        this.state = "ended";
        this.partials.clear();
    }
    this.summary = event.summary ?? this.summary;
    this.time = Math.max(this.time, event.end ?? (this.chat ? 0 : (event.time ?? event.summary?.duration ?? 0)));
  }

  /** Swap the turns' scores for those in hindsight, or back. */
  toggleHindsight() {
    const revised = () => this.turns.map((turn) => ({ ...turn, ...this.revisions.get(turn.turn) }));
    [this.turns, this.asHeard] = this.asHeard ? [this.asHeard, null] : [revised(), this.turns];
  }

  get length() {
    return this.chat ? `${this.time} turns` : clock(this.time);
  }

  /** Alerts about emotion or phrases come first, then other alerts, then the worst recent sentiment. */
  get urgency() {
    if (this.state !== "live") return -10;
    const alerts = [...this.raised.values()].map(({ kind }) => (kind === "emotion" || kind === "phrase" ? 100 : 10));
    const recent = this.turns.filter((turn) => turn.emotion).slice(-6);
    const mean = recent.reduce((sum, turn) => sum + turn.sentiment, 0) / (recent.length + 1);
    // In coarse steps, so that calm calls do not keep changing places.
    return Math.max(0, ...alerts) + Math.round(4 * Math.max(0, -mean));
  }

  /** By channel, since on a mixed line a turn may prove to be someone else's than its partial. */
  #dropPartials(channel) {
    for (const [speaker, partial] of this.partials) if (partial.channel === channel) this.partials.delete(speaker);
  }

  #remember(list, event) {
    if (list.push(event) > this.keep) list.shift();
  }
}
