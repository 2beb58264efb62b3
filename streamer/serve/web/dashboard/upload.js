// Send a file to /v1/recording. The server decodes it, so the result is the command's.

export const MAX_FILE_BYTES = 200e6; // as on the server
const FRAME_BYTES = 1 << 18;

/**
 * `choose(channels)` gives the call's `{ call, roles }`, or null to cancel.
 * This resolves when the call has ended, and rejects if the file was not heard whole.
 */
export function upload(socket, file, { choose, onOpen, signal }) {
  return new Promise((resolve, reject) => {
    socket.onclose = signal.onabort = () => reject(new Error("the connection was lost"));
    socket.onmessage = async ({ data }) => {
      const message = JSON.parse(data);
      if (message.type === "open") onOpen();
      else if (message.type === "end") message.error ? reject(new Error(message.error)) : resolve();
      else {
        const choice = await choose(message.channels).catch(reject);
        choice ? socket.send(JSON.stringify(choice)) : resolve();
      }
    };
    for (let at = 0; at < file.size; at += FRAME_BYTES) socket.send(file.slice(at, at + FRAME_BYTES));
    socket.send(new ArrayBuffer(0));
  }).finally(() => socket.close());
}
