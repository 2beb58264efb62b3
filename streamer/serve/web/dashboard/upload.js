// Send a file to /v1/recording. The server decodes it, so the result is the command's.

export const MAX_FILE_BYTES = 200e6; // as on the server
const FRAME_BYTES = 1 << 18;

/**
 * `choose(channels)` gives the call's `{ call, roles }`, or null to cancel.
 * `onSound` gets the decoded recording as a WAV file, even if that is only a part of it.
 * This resolves when the call has ended, and rejects if the file was not heard whole.
 */
export function upload(socket, file, { choose, onOpen, onSound, signal }) {
  const sound = [];
  let format = null;
  return new Promise((resolve, reject) => {
    socket.onclose = signal.onabort = () => reject(new Error("the connection was lost"));
    socket.onmessage = async ({ data }) => {
      if (data instanceof Blob) return sound.push(data);
      const message = JSON.parse(data);
      if (message.type === "open") {
        format = message;
        onOpen();
      } else if (message.type === "end") {
        if (sound.length) onSound(wav(new Blob(sound), format));
        message.error ? reject(new Error(message.error)) : resolve();
      } else {
        const choice = await choose(message.channels).catch(reject);
        choice ? socket.send(JSON.stringify(choice)) : resolve();
      }
    };
    for (let at = 0; at < file.size; at += FRAME_BYTES) socket.send(file.slice(at, at + FRAME_BYTES));
    socket.send(new ArrayBuffer(0));
  }).finally(() => socket.close());
}

/** `samples` are interleaved, of 16 bits. */
function wav(samples, { rate, channels }) {
  const [short, long] = [(...values) => Uint16Array.from(values), (...values) => Uint32Array.from(values)];
  const header = ["RIFF", long(36 + samples.size), "WAVEfmt ", long(16), short(1, channels), long(rate, 2 * rate * channels), short(2 * channels, 16)];
  return new Blob([...header, "data", long(samples.size), samples], { type: "audio/wav" });
}
