// A subscriber to /v1/events that reconnects by itself. Its types are in client.d.ts.

const FIRST_RETRY_MS = 250;
const LAST_RETRY_MS = 5000;

export function socketUrl(server, path, query) {
  const url = new URL(path, server);
  url.protocol = url.protocol.replace("http", "ws");
  for (const [key, value] of Object.entries(query)) {
    if (value != null && value !== "") url.searchParams.set(key, value);
  }
  return url;
}

export function subscribe({ server, call, since, types, token, onEvent, onStatus = () => {} }) {
  let socket, timer;
  let stopped = false;
  let waitMs = FIRST_RETRY_MS;

  function retry() {
    if (stopped) return;
    onStatus("disconnected");
    // At random, so that a server that restarts is not met by every page at once.
    timer = setTimeout(connect, waitMs * (0.5 + Math.random() / 2));
    waitMs = Math.min(2 * waitMs, LAST_RETRY_MS);
  }

  async function connect() {
    try {
      const query = { call, since, types: types?.join(",") };
      query.token = typeof token === "function" ? await token() : token;
      if (stopped) return;
      socket = new WebSocket(socketUrl(server ?? new URL(".", import.meta.url), "v1/events", query));
    } catch {
      return retry();
    }
    socket.onclose = retry;
    socket.onopen = () => {
      waitMs = FIRST_RETRY_MS;
      onStatus("connected");
    };
    socket.onmessage = ({ data }) => {
      const event = JSON.parse(data);
      if (call != null && event.seq) since = event.seq;
      onEvent(event);
    };
  }

  connect();
  return {
    close() {
      stopped = true;
      clearTimeout(timer);
      socket?.close();
    },
  };
}
