// Send the browser's microphone, or a recording, to the server as a call.
import { SERVER, savedToken } from "./api.js";
import { socketUrl } from "./client.js";

const FILE_RATE = 16_000;
const MAX_FILE_BYTES = 200e6; // the browser decodes a file whole, in memory
const MAX_BUFFERED_BYTES = 1e6;
const END = JSON.stringify({ type: "end" });

/** Resolves once the call is open. `done` settles when it has ended. */
function openCall(name, rate, channels, roles) {
  const call = `${[...name].slice(0, 150).join("")} ${new Date().toTimeString().slice(0, 8)}`;
  const query = { call, rate, channels, roles, encoding: "f32le", types: "call_end", token: savedToken("send") };
  const socket = new WebSocket(socketUrl(SERVER, "v1/audio", query));
  return new Promise((resolve, reject) => {
    socket.onclose = () => reject(Object.assign(new Error("The server did not take the call. It may be full, or out of reach."), { refused: true }));
    socket.onopen = () => {
      const done = new Promise((finish, fail) => {
        socket.onclose = ({ code, reason }) => (code === 1000 ? finish() : fail(new Error(`The call ended early: ${reason || "the connection was lost"}.`)));
      });
      resolve({ call, socket, done });
    };
  });
}

export async function sendMicrophone() {
  if (!navigator.mediaDevices) throw new Error("Browsers allow the microphone only over https, or on this machine.");
  // The browser's own clean-up would flatten the loudness that the model listens for.
  const audio = { channelCount: 1, autoGainControl: false, noiseSuppression: false, echoCancellation: false };
  const stream = await navigator.mediaDevices.getUserMedia({ audio }).catch((error) => {
    throw new Error(`The microphone did not open: ${error.message}.`);
  });
  const context = new AudioContext();
  const release = () => {
    stream.getTracks().forEach((track) => track.stop());
    if (context.state !== "closed") context.close();
  };
  try {
    await context.audioWorklet.addModule(new URL("capture-worklet.js", SERVER));
    const { call, socket, done } = await openCall("Microphone", context.sampleRate, 1, "none");
    const capture = new AudioWorkletNode(context, "capture", { numberOfOutputs: 0, channelCount: 1, channelCountMode: "explicit" });
    capture.port.onmessage = ({ data }) => socket.send(data);
    context.createMediaStreamSource(stream).connect(capture);
    const stop = () => {
      capture.port.onmessage = null;
      socket.send(END);
    };
    stream.getTracks()[0].onended = stop;
    return { call, stop, done: done.finally(release) };
  } catch (error) {
    release();
    throw error;
  }
}

export async function decodeRecording(file) {
  if (file.size > MAX_FILE_BYTES) throw new Error(`${file.name} is over ${MAX_FILE_BYTES / 1e6} MB; use “erc-stream send”.`);
  return new OfflineAudioContext(1, 1, FILE_RATE).decodeAudioData(await file.arrayBuffer()).catch(() => {
    throw new Error(`${file.name} is not audio that this browser can read.`);
  });
}

export async function sendRecording(name, audio, roles) {
  const channels = Array.from({ length: audio.numberOfChannels }, (_, index) => audio.getChannelData(index));
  const { call, socket, done } = await openCall(name, FILE_RATE, channels.length, roles);

  async function pour() {
    for (let first = 0; first < audio.length && socket.readyState === WebSocket.OPEN; first += FILE_RATE) {
      const block = new Float32Array(Math.min(FILE_RATE, audio.length - first) * channels.length);
      for (let at = 0; at < block.length; at++) {
        block[at] = channels[at % channels.length][first + Math.floor(at / channels.length)];
      }
      socket.send(block);
      while (socket.bufferedAmount > MAX_BUFFERED_BYTES && socket.readyState === WebSocket.OPEN) {
        await new Promise((resume) => setTimeout(resume, 30));
      }
    }
    socket.send(END);
  }

  pour();
  return { call, done };
}
