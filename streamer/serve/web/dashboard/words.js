// How events are put into words, so that every view says the same thing.

export const UNSURE_BELOW = 0.5;
const MARKS = { neutral: "●", happy: "★", sad: "▼", angry: "▲", fearful: "◆", disgusted: "✖" };

/** A shape for each emotion, so that none is told by colour alone. */
export const mark = (emotion) => (Object.hasOwn(MARKS, emotion) ? MARKS[emotion] : emotion ? "■" : "○");
export const percent = (share) => `${Math.round(100 * share)}%`;
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
/** A single letter is the tracker's own name for someone; anything longer came from the user. */
export const who = ({ speaker, role }) => (speaker.length > 1 ? capital(speaker) : role ? capital(role) : `Speaker ${speaker}`);
export const counted = (count, thing) => `${count} ${thing}${count === 1 ? "" : "s"}`;
export const tags = ({ metadata }) => Object.entries(metadata).map(([key, value]) => `${capital(key)}: ${value}`);
export const tag = ({ metadata }, name) => Object.entries(metadata).find(([key]) => key.toLowerCase() === name)?.[1];
export const dateTime = (unixTime) => new Date(1000 * unixTime).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
export const timeOfDay = (unixTime) => new Date(1000 * unixTime).toLocaleTimeString([], { timeStyle: "short" });
export const unsure = (turn) => turn.confidence !== null && turn.confidence < UNSURE_BELOW;

export function verdict(turn) {
  if (!turn.emotion) return "not scored";
  return `${unsure(turn) ? "may be" : "sounds"} ${turn.emotion}`;
}

export function clock(seconds) {
  const whole = Math.floor(seconds);
  return `${Math.floor(whole / 60)}:${String(whole % 60).padStart(2, "0")}`;
}

/** A chat has no clock, so its turns go by number. */
export const when = (turn) => (turn.channel === null ? `#${turn.turn}` : clock(turn.start));

/** Nothing for English, which goes without saying. */
export function languageOf({ language }) {
  return language && language !== "en" ? new Intl.DisplayNames("en", { type: "language" }).of(language) : "";
}

export function signed(value) {
  if (value === null) return "–";
  return `${value <= -0.005 ? "−" : value >= 0.005 ? "+" : ""}${Math.abs(value).toFixed(2)}`;
}
