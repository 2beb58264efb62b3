import { clock, counted, who } from "./words.js";

/** What a page knows of one call. It keeps only the latest `keep` turns and alerts. */
export class CallModel {
  #known = 0; // while a new connection catches up: the last `seq` that the one before it brought
  #named = false; // the present connection has told of this call
  #lead = -Infinity; // the call's clock, less the server's
  #heardAt = 0; // the server's time at the last heartbeat

  constructor(id, keep) {
    this.id = id;
    this.keep = keep;
    this.reset();
  }

  reset() {
    this.started = null; // Unix time, if the events came from a server
    this.overAt = null; // when it ended or was lost
    this.seq = this.#known = 0;
    this.#lead = -Infinity;
    this.parties = [];
    this.labels = [];
    this.metadata = {};
    this.chat = false;
    this.turns = [];
    this.asHeard = null; // the live turns, while `turns` are those in hindsight
    this.alerts = []; // those raised; each gets the time at which it `cleared`
    this.raised = new Map(); // those that stand
    this.latest = new Map(); // each speaker's last turn
    this.partials = new Map();
    this.notes = new Set();
    this.summary = null;
    this.revisions = new Map(); // by turn, once the call has ended
    this.time = 0;
    this.state = "waiting"; // then live, and ended or lost
  }

  /** A new connection begins with a recap, which repeats events. */
  reconnected() {
    [this.#known, this.#named] = [this.seq, false];
    this.partials.clear();
  }

  /** The server's heartbeat. If its recap has left this call out, it no longer has it. */
  tick(now, caughtUp) {
    if (caughtUp) this.#known = 0;
    if (caughtUp && !this.#named && this.state === "live") [this.state, this.overAt] = ["lost", this.#heardAt];
    if (this.state === "live" && !this.chat) this.time = Math.max(this.time, now + this.#lead);
    this.#heardAt = now;
  }

  apply(event) {
    if (event.started && this.started && event.started !== this.started) this.reset(); // another call with this id
    this.#named = true;
    // In a long call, the `call_start` may be older than what the server still has.
    if (event.seq && (this.state === "waiting" || this.state === "lost")) this.state = "live";
    if (event.seq && event.seq <= this.#known && event.type !== "call_end") return;
    this.#take(event);
    this.started = event.started ?? this.started;
    this.seq = event.seq ?? this.seq;
  }

  #take(event) {
    if (event.type === "turn" && event.channel === null) {
      event = { ...event, start: event.turn - 0.9, end: event.turn }; // on an axis of turns
      this.chat = true;
    }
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
        this.#join(event);
        break;
      case "alert":
        this.#takeAlert(event);
        break;
      case "gap":
        if (event.lost === "call") {
          [this.state, this.overAt] = ["lost", event.at];
        } else this.notes.add(`Some ${event.lost === "audio" ? "audio was" : "events were"} lost.`);
        break;
      case "hindsight":
        this.revisions = new Map(event.turns.slice(-this.keep).map((each) => [each.turn, each]));
        break;
      case "notice":
        this.notes.add(`${who(this.parties.find(({ speaker }) => speaker === event.speaker) ?? event)} is ${event.message}.`);
        break;
      case "error":
        this.notes.add(`The call ended early: ${event.message}.`);
        break;
      case "call_end":
        [this.state, this.overAt] = ["ended", event.at];
        this.partials.clear();
    }
    this.summary = event.summary ?? this.summary;
    const reached = event.end ?? (this.chat ? 0 : (event.time ?? event.summary?.duration ?? 0));
    this.time = event.type === "call_end" && !this.chat ? reached : Math.max(this.time, reached);
    if (event.at) this.#lead = Math.max(this.#lead, reached - event.at);
  }

  /** A scored party's turn may have no scores, if it is only words in a language that is not read. */
  #join({ channel, speaker, role, emotion }) {
    const known = this.parties.find((party) => party.speaker === speaker);
    const party = { channel, speaker, role, scored: emotion !== null || (known?.role === role ? known.scored : role === "customer") };
    this.parties = known ? this.parties.map((each) => (each === known ? party : each)) : [...this.parties, party];
  }

  #takeAlert(event) {
    const key = `${event.speaker} ${event.rule}`;
    if (event.state === "raised") {
      this.raised.set(key, { ...event, cleared: null });
      this.#remember(this.alerts, this.raised.get(key));
    } else if (this.raised.has(key)) {
      this.raised.get(key).cleared = event.time;
      this.raised.delete(key);
    }
  }

  /** Whether the alert that this `seq` raised holds now. */
  stands(seq) {
    return this.state === "live" && [...this.raised.values()].some((alert) => alert.seq === seq);
  }

  /** Swap the turns' scores for those in hindsight, or back. */
  toggleHindsight() {
    const revised = () => this.turns.map((turn) => ({ ...turn, ...this.revisions.get(turn.turn) }));
    [this.turns, this.asHeard] = this.asHeard ? [this.asHeard, null] : [revised(), this.turns];
  }

  get length() {
    return this.chat ? counted(this.time, "turn") : clock(this.time);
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
