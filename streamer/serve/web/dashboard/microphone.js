// Send the browser's microphone to the server as a call.
import { SERVER } from "./api.js";

const MAX_BUFFERED_S = 15;
const END = JSON.stringify({ type: "end" });

/**
 * `open(rate)` gives the call's socket. This resolves when the call has ended.
 * Aborting `signal` frees the microphone at once, whatever the network is doing.
 */
export async function sendMicrophone(open, signal) {
  if (!navigator.mediaDevices) throw new Error("browsers allow it only over https, or on this machine");
  // The browser's own clean-up would flatten the loudness that the model listens for.
  const audio = { channelCount: 1, autoGainControl: false, noiseSuppression: false, echoCancellation: false };
  const stream = await navigator.mediaDevices.getUserMedia({ audio });
  const context = new AudioContext();
  let socket = null;
  const release = () => {
    stream.getTracks().forEach((track) => track.stop());
    if (context.state !== "closed") context.close();
    if (socket?.readyState === WebSocket.OPEN) socket.send(END);
    socket = null;
  };
  signal.onabort = stream.getTracks()[0].onended = release;
  try {
    await context.audioWorklet.addModule(new URL("capture-worklet.js", SERVER));
    if (signal.aborted || !(socket = await open(context.sampleRate)) || signal.aborted) return;
    const capture = new AudioWorkletNode(context, "capture", { numberOfOutputs: 0, channelCount: 1, channelCountMode: "explicit" });
    context.createMediaStreamSource(stream).connect(capture);
    await new Promise((resolve, reject) => {
      socket.onclose = ({ code, reason }) => (code === 1000 ? resolve() : reject(new Error(reason || "the connection was lost")));
      capture.port.onmessage = ({ data }) => {
        socket?.send(data);
        const waitingS = socket?.bufferedAmount / data.BYTES_PER_ELEMENT / context.sampleRate;
        if (waitingS > MAX_BUFFERED_S) reject(new Error("the network takes no more audio"));
      };
    });
  } finally {
    release();
  }
}
