// A websocket to one of the station's live routes, which opens itself again when it is lost.

import { openSocket } from "../../lib/api.js";

const RETRY_MS = 1500;
// The station says something every second or two, and a pulled cable closes nothing.
const PATIENCE_MS = 8000;

/** `onMessage` gets parsed JSON or an ArrayBuffer, and `onLost` the station's reason, if it gave one. */
export function keepOpen(path, parameters, { onOpen = () => {}, onMessage, onLost = () => {} }, signal) {
  let socket, timer;

  function after(delayMs, action) {
    clearTimeout(timer);
    timer = setTimeout(action, delayMs);
  }

  function close() {
    clearTimeout(timer);
    socket.onopen = socket.onmessage = socket.onclose = null;
    socket.close();
  }

  function lose(event) {
    close();
    after(RETRY_MS, open);
    onLost(event?.reason ?? "");
  }

  function open() {
    socket = openSocket(path, parameters);
    after(PATIENCE_MS, lose);
    socket.onopen = onOpen;
    socket.onclose = lose;
    socket.onmessage = ({ data }) => {
      after(PATIENCE_MS, lose);
      onMessage(typeof data === "string" ? JSON.parse(data) : data);
    };
  }

  open();
  signal?.addEventListener("abort", close);
}

/** A controller that is also aborted with `signal`, and leaves nothing behind on it. */
export function within(signal) {
  const inner = new AbortController();
  signal.addEventListener("abort", () => inner.abort(), { signal: inner.signal });
  return inner;
}
