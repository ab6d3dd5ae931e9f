// A stored detection's spectrogram, with its box.

import { request } from "./api.js";
import { el, fill } from "./dom.js";

/** Shares of the picture's width and height, from its left and from its top. */
export const across = (extent, time_s) => (time_s - extent.start_s) / (extent.end_s - extent.start_s);
export const down = (extent, hz) => Math.log(extent.high_hz / Math.max(hz, 1e-3)) / Math.log(extent.high_hz / extent.low_hz);
export const asPercent = (share) => `${Math.min(1, Math.max(0, share)) * 100}%`;

/** Fills `holder`, and gives the seconds and hertz at its edges, or null if there is no picture. */
export async function drawPicture(holder, detection, parameters, signal) {
  const say = (text) => {
    fill(holder, el("span", { class: "muted small" }, text));
    return null;
  };
  if (!detection.has_clip) return say("The clip is no longer kept");
  try {
    const response = await request(`v1/detections/${detection.id}/spectrogram.png`, { parameters, signal });
    const extent = JSON.parse(response.headers.get("Picture-Extent"));
    const bitmap = await createImageBitmap(await response.blob());
    const canvas = el("canvas", { width: bitmap.width, height: bitmap.height, role: "img", "aria-label": "Spectrogram" });
    canvas.getContext("bitmaprenderer").transferFromImageBitmap(bitmap);
    const style = {
      left: asPercent(across(extent, detection.start_s)),
      right: asPercent(1 - across(extent, detection.end_s)),
      top: asPercent(down(extent, detection.high_hz)),
      bottom: asPercent(1 - down(extent, detection.low_hz)),
    };
    fill(holder, canvas, el("i", { class: "box", style }));
    return extent;
  } catch (error) {
    return error.name === "AbortError" ? null : say(error.message);
  }
}
