// The feed of a stream's latest detections.

import { el, fill } from "../../lib/dom.js";
import { bandText, clockText, durationText, placeText, whenText } from "../../lib/format.js";
import { confidenceText, labelChip, shownLabel } from "../../lib/labels.js";
import { openDetection } from "../../lib/route.js";

const MOST_ROWS = 50;
// A fast replay gives thousands of detections a second.
const REDRAW_MS = 300;

function describe(detection) {
  const { time, start_s, end_s, review, channel, clipped } = detection;
  const when = time === null ? placeText(start_s) : time.endsWith("Z") ? clockText(time) : time.slice(11, 19);
  const facts = [bandText(detection), durationText(end_s - start_s), channel > 1 && `channel ${channel}`, clipped && "clipped"];
  return [
    el("span", {}, labelChip(shownLabel(detection)), el("span", { class: "small" }, review?.verdict ?? confidenceText(detection))),
    el("span", { class: "muted small" }, el("span", {}, facts.filter(Boolean).join(" · ")), el("time", { title: whenText(detection, { withZone: true }) }, when)),
  ];
}

/** `detections` is a Map, oldest first. `onChosen` gets the id of the row in hand, or null. */
export function listing(detections, onChosen, signal) {
  const list = el("ol");
  const empty = el("p", { class: "muted" }, "Nothing yet. Each sound that the station detects appears here, a few seconds after it.");
  const held = el("span", { class: "muted small", hidden: true }, "held while you point at it");
  const root = el("section", { class: "panel live-feed", "aria-label": "Latest detections" },
    el("div", { class: "row" }, el("h2", { class: "grow" }, "Detections"), held), empty, list);
  let rows = new Map();
  let isStale = true;
  let isPointedAt = false;
  list.onpointermove = ({ pointerType }) => (isPointedAt = pointerType === "mouse");
  list.onpointerleave = () => (isPointedAt = false);

  function newRow({ id }) {
    const [choose, leave] = [() => onChosen(id), () => onChosen(null)];
    const handlers = { onclick: () => openDetection(id), onpointerenter: choose, onfocus: choose, onpointerleave: leave, onblur: leave };
    // A sound that could not be stored has no page.
    return { item: el("li", {}, el("button", { ...handlers, disabled: id === null })) };
  }

  function redraw() {
    // A row must not slide away from under a click.
    held.hidden = !(isPointedAt && isStale);
    if (!isStale || isPointedAt) return;
    isStale = false;
    const earlier = rows;
    rows = new Map([...detections].slice(-MOST_ROWS).reverse().map(([key, detection]) => {
      const row = earlier.get(key) ?? newRow(detection);
      if (row.detection !== detection) fill(row.item.firstChild, describe((row.detection = detection)));
      return [key, row];
    }));
    for (const [key, row] of earlier) {
      if (rows.has(key)) continue;
      if (row.item.contains(document.activeElement)) rows.set(key, row);
      else row.item.remove();
    }
    // Rows that stay are not moved, which would take the keyboard's focus from them.
    [...rows.values()].forEach(({ item }, index) => list.children[index] !== item && list.insertBefore(item, list.children[index] ?? null));
    empty.hidden = rows.size > 0;
  }

  const timer = setInterval(redraw, REDRAW_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
  return { root, change: () => (isStale = true) };
}
