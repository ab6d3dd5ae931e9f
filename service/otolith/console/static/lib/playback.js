// Hearing a stored detection. One plays at a time.

import { request } from "./api.js";
import { el } from "./dom.js";

// What small speakers and middle-aged ears can manage.
const LOWEST_HZ = 150;
const HIGHEST_HZ = 10_000;
export const SPEEDS = [1 / 64, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1, 2, 4, 8, 16, 32, 64];

export const player = el("audio", { controls: true, controlslist: "nodownload noplaybackrate" });
let loading = new AbortController();

/** The speed nearest to the true one at which the sound can be heard. */
export function audibleSpeed({ peak_hz, low_hz, high_hz, loudest_s }) {
  // A ship is strongest far down, but is known by the throb of its hiss.
  if (loudest_s != null && low_hz < HIGHEST_HZ && high_hz > 2 * LOWEST_HZ) return 1;
  if (peak_hz < LOWEST_HZ) return SPEEDS.find((speed) => peak_hz * speed >= LOWEST_HZ) ?? SPEEDS.at(-1);
  return SPEEDS.findLast((speed) => speed <= 1 && peak_hz * speed <= HIGHEST_HZ) ?? SPEEDS[0];
}

export function speedText(speed) {
  if (speed === 1) return "True speed";
  return speed > 1 ? `${speed} times faster` : `${1 / speed} times slower`;
}

export function stop() {
  loading.abort();
  URL.revokeObjectURL(player.src);
  player.removeAttribute("src");
  player.load();
}

/** Gives the second of the stream at which the playback starts. */
export async function load(detection, speed) {
  stop();
  const { signal } = (loading = new AbortController());
  const response = await request(`v1/detections/${detection.id}/listen.wav`, { parameters: { speed }, signal });
  player.src = URL.createObjectURL(await response.blob());
  return JSON.parse(response.headers.get("Sound-Extent")).start_s;
}
