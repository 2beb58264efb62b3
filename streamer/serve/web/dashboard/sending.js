// Start a call from the page: the microphone, or recordings.
import { callLink } from "./address.js";
import { SERVER, isAboutToken, saveToken, savedToken } from "./api.js";
import { refusalOf, socketUrl } from "./client.js";
import { sendMicrophone } from "./microphone.js";
import { askForToken, choose, complain } from "./notices.js";
import { MAX_FILE_BYTES, upload } from "./upload.js";

const OPEN_MS = 10_000;
const KEPT_RECORDINGS = 10;
const UNSCORED = "An agent's voice is not scored, unless the server was told to.";

let microphone = null; // its AbortController, while it is on
let uploading = null; // that of the file under way
let uploads = Promise.resolve(); // one at a time, since each asks a question
const usedNames = new Set();
const recordings = new Map(); // by call: the URL of its sound, which only this page has

export const recordingOf = (call) => recordings.get(call);

export function forgetRecordings(keep = 0) {
  for (const [call, url] of [...recordings].slice(0, Math.max(0, recordings.size - keep))) {
    URL.revokeObjectURL(url);
    recordings.delete(call);
  }
}

function callName(source) {
  const base = `${[...source].slice(0, 150).join("")} ${new Date().toTimeString().slice(0, 8)}`;
  let name = base;
  for (let count = 2; usedNames.has(name); count++) name = `${base}-${count}`;
  usedNames.add(name);
  return name;
}

/** Asks for the send token if the server wants one. Null means that the user cancelled. */
async function openSocket(path, query) {
  for (;;) {
    const socket = new WebSocket(socketUrl(SERVER, path, { ...query, token: savedToken("send") }));
    const timer = setTimeout(() => socket.close(), OPEN_MS);
    await new Promise((resolve) => (socket.onopen = socket.onclose = resolve));
    clearTimeout(timer);
    if (socket.readyState === WebSocket.OPEN) return socket;
    // Both routes have the same token and the same room, and this one answers a plain request.
    const refusal = await refusalOf(socketUrl(SERVER, "v1/recording", { token: savedToken("send") }));
    if (!refusal || !isAboutToken(refusal)) throw new Error(refusal?.reason ?? "the server is out of reach");
    const token = await askForToken("send", savedToken("send") && refusal.reason);
    if (token === null) return null;
    saveToken("send", token);
  }
}

function setMicrophone(controller) {
  microphone = controller;
  const button = document.getElementById("microphone");
  button.textContent = microphone ? "Stop my microphone" : "Use my microphone";
  button.classList.toggle("recording", Boolean(microphone));
}

export function stopMicrophone() {
  microphone?.abort();
  setMicrophone(null);
}

export async function toggleMicrophone() {
  if (microphone) return stopMicrophone();
  const [own, call] = [new AbortController(), callName("Microphone")];
  setMicrophone(own);
  async function open(rate) {
    const socket = await openSocket("v1/audio", { call, rate, channels: 1, roles: "none", encoding: "f32le", types: "call_end" });
    if (socket) location.hash = callLink(call);
    return socket;
  }
  await sendMicrophone(open, own.signal).catch((error) => complain("Microphone", error));
  if (microphone === own) setMicrophone(null);
}

/** Asked every time, so that an agent is never scored by oversight. */
function askForRoles(name, channels) {
  if (channels > 2) throw new Error("it has over two channels; use “erc-stream send”");
  return channels === 1
    ? choose("Who speaks first?", `${name}. ${UNSCORED}`,
      { "agent,customer": "The agent, then the customer", "customer,agent": "The customer, then the agent", none: "Nobody is an agent" })
    : choose("Who is on each channel?", `${name}. ${UNSCORED} If both channels carry everyone, left means whoever speaks first.`,
      { "customer,agent": "Customer left, agent right", "agent,customer": "Agent left, customer right", none: "Neither is an agent" });
}

async function sendFile(file) {
  if (file.size > MAX_FILE_BYTES) throw new Error(`it is over ${MAX_FILE_BYTES / 1e6} MB; use “erc-stream send”`);
  const socket = await openSocket("v1/recording", { name: file.name });
  if (!socket) return;
  const call = callName(file.name);
  uploading = new AbortController();
  await upload(socket, file, {
    signal: uploading.signal,
    async choose(channels) {
      const roles = await askForRoles(file.name, channels);
      return roles ? { call, roles } : null;
    },
    onOpen: () => (location.hash = callLink(call)),
    onSound(file) {
      recordings.set(call, URL.createObjectURL(file));
      forgetRecordings(KEPT_RECORDINGS);
    },
  });
}

export function sendFiles(files) {
  for (const file of files) uploads = uploads.then(() => sendFile(file)).catch((error) => complain(file.name, error));
}

/** A link that has gone silent never closes by itself. */
export const abandonUploads = () => uploading?.abort();
