// A subscriber to /v1/events that reconnects by itself. Its types are in client.d.ts.

const FIRST_RETRY_MS = 250;
const LAST_RETRY_MS = 5000;
const SILENCE_MS = 6000; // the server sends a heartbeat every second
const ASK_MS = 3000;

export function socketUrl(server, path, query) {
  const url = new URL(path, server);
  url.protocol = url.protocol.replace("http", "ws");
  for (const [key, value] of Object.entries(query)) {
    if (value != null && value !== "") url.searchParams.set(key, value);
  }
  return url;
}

/** A websocket does not say why it was refused, so ask over HTTP. Null if no reason is known. */
export async function refusalOf(url) {
  try {
    const response = await fetch(String(url).replace("ws", "http"), { signal: AbortSignal.timeout(ASK_MS) });
    const refused = [400, 401, 403, 503].includes(response.status);
    return refused ? { status: response.status, reason: await response.text() } : null;
  } catch {
    return null;
  }
}

export function subscribe({ server, call, since, recent, feed, types, token, onEvent, onStatus, onHeartbeat, onRefused }) {
  let socket, timer;
  let started; // when the call that `since` counts in began: its id may come again
  let stopped = false;
  let waitMs = FIRST_RETRY_MS;
  const resumes = call != null && recent == null;

  /** On a dead link the closing handshake never ends, so it is not waited for. */
  function drop() {
    clearTimeout(timer);
    if (!socket) return;
    socket.onopen = socket.onmessage = socket.onclose = null;
    socket.close();
    socket = null;
  }

  function retry() {
    drop();
    if (stopped) return;
    // At random, so that a server that restarts is not met by every page at once.
    timer = setTimeout(connect, waitMs * (0.5 + Math.random() / 2));
    waitMs = Math.min(2 * waitMs, LAST_RETRY_MS);
    onStatus?.("disconnected");
  }

  function expectMessage() {
    clearTimeout(timer);
    timer = setTimeout(retry, SILENCE_MS);
  }

  async function explain(url) {
    drop();
    const refusal = onRefused && (await refusalOf(url));
    retry();
    if (refusal && !stopped) onRefused(refusal);
  }

  async function connect() {
    try {
      const query = { call, since, started, recent, feed, types: types?.join(","), heartbeat: 1 };
      query.token = typeof token === "function" ? await token() : token;
      if (stopped) return;
      socket = new WebSocket(socketUrl(server ?? new URL(".", import.meta.url), "v1/events", query));
    } catch {
      return retry();
    }
    let caughtUp = false;
    expectMessage();
    socket.onclose = () => explain(socket.url);
    socket.onopen = () => {
      waitMs = FIRST_RETRY_MS;
      socket.onclose = retry;
      expectMessage();
      onStatus?.("connected");
    };
    socket.onmessage = ({ data }) => {
      expectMessage();
      const event = JSON.parse(data);
      if (event.type === "heartbeat") {
        if (resumes) since ??= 0; // a call may begin and end while the connection is down
        const first = !caughtUp;
        caughtUp = true;
        return onHeartbeat?.(event.at, first);
      }
      if (recent != null && event.lost === "events" && !event.seq) return retry(); // the next recap makes up for them
      if (resumes && event.seq && event.type !== "alert_status") ({ seq: since, started } = event);
      onEvent(event);
    };
  }

  connect();
  return {
    close() {
      stopped = true;
      drop();
    },
  };
}
