// Plays a stream's live sound. Pages on plain http get no AudioWorklet, so it queues buffers.

import { keepOpen } from "./link.js";

const RATE_HZ = 48_000;
// In hand against a late message. They come five times a second.
const LEAD_S = 0.4;
// A network input comes in bursts of up to this length, which are queued whole.
const BURST_S = 15;
// A queue that stays above this for longer than a burst is cut back, so that listening stays live.
const MOST_LAG_S = 1.5;

/** Call it from a click, or the browser allows no sound. It stops when the signal fires. */
export function play(parameters, onLost, signal) {
  // At the station's rate, so that buffers join sample to sample, with no tick between them.
  const context = new AudioContext({ sampleRate: RATE_HZ });
  let [nextFrame, promptAt_s] = [0, 0];

  function onMessage(message) {
    if (!(message instanceof ArrayBuffer)) return;
    const nowFrame = Math.ceil(context.currentTime * RATE_HZ);
    if (nextFrame <= nowFrame) nextFrame = nowFrame + LEAD_S * RATE_HZ;
    const lag_s = (nextFrame - nowFrame) / RATE_HZ;
    if (lag_s < MOST_LAG_S) promptAt_s = context.currentTime;
    if (Math.max(lag_s, context.currentTime - promptAt_s) > BURST_S) return;
    const samples = new Int16Array(message);
    const buffer = context.createBuffer(1, samples.length, RATE_HZ);
    buffer.copyToChannel(Float32Array.from(samples, (sample) => sample / 32768), 0);
    const source = new AudioBufferSourceNode(context, { buffer });
    source.connect(context.destination);
    source.start(nextFrame / RATE_HZ);
    nextFrame += samples.length;
  }

  keepOpen("v1/live/sound", parameters, { onMessage, onLost }, signal);
  signal.addEventListener("abort", () => context.close());
}
