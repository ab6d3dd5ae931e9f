// The input's level, its clipping and its health.

import { el, fill } from "../../lib/dom.js";
import { clockText, durationText, hertzText, zoneName } from "../../lib/format.js";

const LOWEST_DBFS = -100;
// Long enough for someone who looked away.
const CLIPPING_SHOWN_MS = 10_000;
// A reading older than this is not of the present.
const STALE_MS = 5000;
const STATES = {
  starting: ["Starting", ""],
  listening: ["● Listening", "good"],
  ended: ["■ Ended", ""],
  silent: ["▲ Silent", "warn"],
  collapsed: ["▲ Sound has gone", "warn"],
  wrong_rate: ["▲ Wrong rate", "warn"],
  dead: ["✕ No input", "bad"],
  failed: ["✕ Failed", "bad"],
};

export const stateLook = (state) => STATES[state] ?? [state ?? "Not known", ""];

export function inputPanel() {
  const state = el("span", { class: "pill" }, "Connecting");
  const [bar, peak] = [el("i"), el("b")];
  const meter = el("div", { class: "meter", role: "meter", "aria-label": "Input level, dBFS", "aria-valuemin": LOWEST_DBFS, "aria-valuemax": 0 }, bar, peak);
  const [rmsText, peakText, clipping, rate, heard] = Array.from({ length: 5 }, () => el("dd", {}, "–"));
  const message = el("p", { class: "muted small", hidden: true });
  const fact = (name, value) => el("div", {}, el("dt", {}, name), value);
  const root = el("section", { class: "panel live-input", "aria-label": "Input" },
    el("div", { class: "row" }, el("h2", { class: "grow" }, "Input"), state),
    message,
    el("div", {}, meter, el("div", { class: "meter-scale", "aria-hidden": "true" }, ["−100", "−75", "−50", "−25", "0 dBFS"].map((text) => el("span", {}, text)))),
    el("dl", {}, fact("Level", rmsText), fact("Peak", peakText), fact("Clipping", clipping), fact("Rate", rate), fact("Heard", heard)));
  let [clippedAt, readAt] = [null, 0];

  function showLevel({ rms_dbfs, peak_dbfs, clipped }, absent = "silence") {
    const share = (dbfs) => `${100 * Math.min(1, Math.max(0, 1 - (dbfs ?? LOWEST_DBFS) / LOWEST_DBFS))}%`;
    const text = (dbfs) => (dbfs == null ? absent : `${Math.round(dbfs)} dBFS`.replace("-", "−"));
    [bar.style.width, peak.style.left] = [share(rms_dbfs), share(peak_dbfs)];
    meter.ariaValueNow = Math.round(rms_dbfs ?? LOWEST_DBFS);
    fill(rmsText, text(rms_dbfs));
    fill(peakText, text(peak_dbfs));
    readAt = Date.now();
    if (clipped) clippedAt = readAt;
    const isClipping = clippedAt !== null && readAt - clippedAt < CLIPPING_SHOWN_MS;
    root.classList.toggle("clipping", isClipping);
    fill(clipping, isClipping ? "▲ Lower the gain" : clippedAt ? `at ${clockText(clippedAt)}` : "none");
    clipping.title = clippedAt ? zoneName() : "";
  }

  /** The stream's part of /healthz, or nothing while the station is out of reach. */
  function showHealth(health) {
    const [text, kind] = stateLook(health?.state);
    fill(state, text).className = `pill ${kind}`;
    fill(message, health?.message).hidden = !health || health.state === "listening";
    if (health) fill(heard, durationText(Math.round(health.heard_s)).replace(/^0 ms/, "nothing"));
    if (!["listening", "silent", "collapsed"].includes(health?.state) || Date.now() - readAt > STALE_MS) showLevel({}, "–");
  }

  return { root, showLevel, showHealth, showRate: (rate_hz) => fill(rate, hertzText(rate_hz)) };
}
