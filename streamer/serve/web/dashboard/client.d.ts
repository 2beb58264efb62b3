// Times are seconds of audio since the call began.

export type Role = "customer" | "agent" | null;

export interface Scores {
  turn: number;
  /** Null, like `start` and `end`, if the turn came as text. */
  channel: number | null;
  speaker: string;
  role: Role;
  start: number | null;
  end: number | null;
  inputs: ("voice" | "words")[];
  emotion: string | null;
  confidence: number | null;
  shift: boolean | null;
  sentiment: number | null;
  arousal: number | null;
  text: string | null;
  language: string | null;
  probabilities: Record<string, number> | null;
  prosody: { pitch_hz: number | null; loudness: number } | null;
  attended: { turn: number; weight: number }[] | null;
}

export interface Summary {
  duration: number;
  silence: number;
  speakers: {
    speaker: string;
    role: Role;
    turns: number;
    talk_time: number;
    interruptions: number;
    emotions: Record<string, number> | null;
    opening_sentiment: number | null;
    closing_sentiment: number | null;
    worst: { turn: number; start: number; emotion: string; sentiment: number } | null;
  }[];
}

/** `started` and `at` are Unix times: when the call began, and when the event was published. */
export type CallEvent = { v: 1; call: string; started?: number; at?: number } & (
  | {
      type: "call_start";
      seq: number;
      rate: number | null;
      model: string;
      labels: string[];
      mixed: boolean;
      metadata: Record<string, string>;
      parties: { channel: number | null; speaker: string; role: Role; scored: boolean }[];
    }
  | { type: "speech_start"; seq: number; channel: number; speaker: string | null; start: number }
  | ({ type: "turn"; seq: number } & Scores)
  | ({ type: "partial" } & Scores)
  | {
      type: "alert";
      seq: number;
      rule: string;
      kind: "emotion" | "silence" | "overlap" | "phrase";
      state: "raised" | "cleared";
      time: number;
      speaker: string | null;
      role: Role;
      turns: number[];
    }
  | { type: "hindsight"; turns: Pick<Scores, "turn" | "emotion" | "confidence" | "shift" | "sentiment" | "probabilities">[] }
  | { type: "summary"; summary: Summary }
  | { type: "gap"; seq: number | null; lost: "audio" | "events" | "call"; seconds: number | null; events: number | null }
  | { type: "notice"; seq: number; speaker: string; message: string; reason: "role" | "language" }
  | { type: "error"; seq: number; message: string }
  | { type: "call_end"; seq: number; summary: Summary }
);

export interface Refusal {
  status: number;
  reason: string;
}

export interface SubscribeOptions {
  /** The server's address. The default is the one that this file came from. */
  server?: string | URL;
  /** With a call, a reconnection misses nothing. Without, it begins with the present state. */
  call?: string;
  /** With `call`: begin after this `seq`; 0 gives the whole call. */
  since?: number;
  /** In place of `since`: begin each connection with this many of each call's latest turns, and its alerts. */
  recent?: number;
  /** 1 adds an `alert_status` message for each alert of the feed, and for each change to one. */
  feed?: 0 | 1;
  types?: CallEvent["type"][];
  /** A function is asked before each connection, so it can renew a short-lived token. */
  token?: string | (() => string | Promise<string>);
  onEvent(event: CallEvent): void;
  onStatus?(status: "connected" | "disconnected"): void;
  /** Every second, with the server's Unix time. A connection's `first` comes once it has caught up. */
  onHeartbeat?(now: number, first: boolean): void;
  /** The server said why it refused a connection: 401 or 403 if the token is missing, wrong or expired. */
  onRefused?(refusal: Refusal): void;
}

export function subscribe(options: SubscribeOptions): { close(): void };
export function refusalOf(url: string | URL): Promise<Refusal | null>;
export function socketUrl(server: string | URL, path: string, query: Record<string, unknown>): URL;
