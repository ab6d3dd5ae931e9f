// A page of detections as rows.

import { el } from "../../lib/dom.js";
import { bandText, durationText, percentText, whenText, zoneName } from "../../lib/format.js";
import { confidenceText, labelChip, shownLabel } from "../../lib/labels.js";
import { verdictLine } from "../../lib/reviews.js";
import { openDetection } from "../../lib/route.js";

export function detectionTable(detections) {
  const isZoned = detections.some(({ time }) => time?.endsWith("Z"));
  const columns = [
    [isZoned ? `Time (${zoneName()})` : "Time", "", (each) => el("button", { class: "when", title: each.file }, whenText(each))],
    ["Label", "", (each) => labelChip(shownLabel(each))],
    ["Confidence", "number narrow-only", (each) => percentText(each.confidence)],
    ["Confidence", "number wide-only", confidenceText],
    ["Length", "number wide-only", (each) => durationText(each.end_s - each.start_s)],
    ["Band", "number wide-only", bandText],
    ["SNR", "number wide-only", (each) => `${each.snr_db.toFixed(1)} dB`],
    ["Stream, channel", "wide-only", (each) => `${each.stream}, ${each.channel}`],
    ["Review", "wide-only", verdictLine],
  ];
  const row = (each) =>
    el("tr", { onclick: () => openDetection(each.id) }, columns.map(([, kind, show]) => el("td", { class: kind }, show(each))));
  return el("table", { class: "detections" },
    el("thead", {}, el("tr", {}, columns.map(([name, kind]) => el("th", { class: kind }, name)))),
    el("tbody", {}, detections.map(row)));
}
