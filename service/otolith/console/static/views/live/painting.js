// Draws one frame of the live picture. A `frame` says where things go: see Picture's #frame.

import { clockText, durationText, fileName, frequencyTicks, hertzText, placeText } from "../../lib/format.js";
import { labelColour, shownLabel } from "../../lib/labels.js";
import { CAPACITY, endOf, placeOf, secondsAt, spanIn } from "./timeline.js";

const [INK, FAINT_INK, BACKING, EMPTY, WARNING] = ["#e6eef5", "#97abbc", "#060b11d9", "#060b11", "#f2c14e"];
export const FONT = '12px system-ui, "Segoe UI", Roboto, "Noto Sans", sans-serif';
const TAG_HEIGHT = 17;
const LONGEST_TAG_LETTERS = 28;
// A box stands off its sound, so that it does not hide a click.
const BOX_MARGIN = 3;
const TICK_STEPS_S = [1, 2, 5, 10, 15, 30, 60];
const TICK_ROOM = 76;

export function paintSound(context, frame, timeline) {
  const { left, top, width, height } = frame;
  context.fillStyle = EMPTY;
  context.fillRect(left, top, width, height);
  // The quick way of shrinking skips columns, and a click is only one.
  context.imageSmoothingQuality = frame.scale * devicePixelRatio < 0.6 ? "high" : "low";
  for (const run of frame.runs) {
    const [upper, lower] = [frame.y(run.high_hz), frame.y(run.low_hz)];
    const end = Math.min(run.first + run.count, Math.ceil(frame.head) + 1);
    for (let place = Math.max(run.first, Math.floor(frame.tail)); place < end; ) {
      const inRing = place % CAPACITY;
      const count = Math.min(end - place, CAPACITY - inRing);
      // A little over, or a hairline would show where the ring wraps.
      const across = frame.x(place + count) - frame.x(place) + 1;
      context.drawImage(timeline.image, inRing, 0, count, run.rows, frame.x(place), upper, across, lower - upper);
      place += count;
    }
  }
  frame.runs.forEach((run) => paintBreak(context, frame, run));
}

function paintBreak(context, frame, run) {
  const [from, to] = [frame.x(run.first - run.lead), frame.x(run.first)];
  if (run.lead && to > frame.left) {
    context.fillStyle = run.missing_s < 0 ? "#51677c" : "#27394a";
    context.fillRect(from, frame.top, to - from, frame.height);
    if (run.missing_s >= 0) {
      context.save();
      context.translate((from + to) / 2, frame.top + frame.height / 2);
      context.rotate(-Math.PI / 2);
      Object.assign(context, { fillStyle: run.skipped ? INK : WARNING, textAlign: "center" });
      context.fillText(`${durationText(run.missing_s)} ${run.skipped ? "heard, but too fast to draw" : "not heard"}`, 0, 0);
      context.restore();
    }
  }
  const start = Math.max(to, frame.left) + 4;
  const room = Math.min(frame.x(run.first + run.count), frame.left + frame.width) - start - 14;
  if (!run.file || room < 40) return;
  const name = fileName(run.file);
  const letters = Math.floor((name.length * room) / context.measureText(name).width);
  tag(context, shortened(name, letters), start, frame.top + frame.height - TAG_HEIGHT - 4, FAINT_INK);
}

/** Gives the boxes that it drew, each with its detection. */
export function paintBoxes(context, frame, detections, chosenId) {
  const boxes = [];
  const drawn = new Map();
  for (const run of frame.runs) {
    for (const detection of detections.values()) {
      const span = spanIn(run, detection);
      if (!span) continue;
      const right = frame.x(placeOf(run, Math.min(span[1], endOf(run)))) + BOX_MARGIN;
      // A sound across a join has one box.
      if (run.joined && drawn.has(detection)) {
        drawn.get(detection).right = right;
        continue;
      }
      const box = {
        detection,
        left: frame.x(placeOf(run, Math.max(span[0], run.start_s))) - BOX_MARGIN,
        right,
        top: Math.max(frame.top + 1, frame.y(detection.high_hz) - BOX_MARGIN),
        bottom: Math.min(frame.top + frame.height - 1, frame.y(detection.low_hz) + BOX_MARGIN),
      };
      if (box.right > frame.left && box.left < frame.left + frame.width && box.bottom > box.top) {
        boxes.push(box);
        drawn.set(detection, box);
      }
    }
  }
  for (const { detection, left, right, top, bottom } of boxes) {
    const label = shownLabel(detection);
    const weight = detection.id === chosenId && chosenId !== null ? 3 : 1.5;
    context.setLineDash(isNamed(label) ? [] : [4, 3]);
    for (const [strokeStyle, lineWidth] of [["#0008", weight + 2], [labelColour(label), weight]]) {
      Object.assign(context, { strokeStyle, lineWidth }).strokeRect(left, top, right - left, bottom - top);
    }
  }
  context.setLineDash([]);
  paintTags(context, frame, boxes, chosenId);
  return boxes;
}

/** A clock of no known zone is shown as it read. */
const runClock = (run, since_1970_s) => (run.isUnzoned ? new Date(since_1970_s * 1000).toISOString().slice(11, 19) : clockText(since_1970_s * 1000));

const isNamed = (label) => Boolean(label) && label !== "unknown";

/** Where names would cover one another, the named and the earlier sounds keep theirs. */
function paintTags(context, frame, boxes, chosenId) {
  const taken = [];
  const rank = ({ detection }) => Number(!isNamed(shownLabel(detection)));
  for (const box of [...boxes].sort((one, other) => rank(one) - rank(other))) {
    const label = shownLabel(box.detection);
    if (!label) continue;
    const text = isNamed(label) || box.detection.id === chosenId ? shortened(label, LONGEST_TAG_LETTERS) : "?";
    const width = context.measureText(text).width + 10;
    const x = Math.max(box.left - 1, Math.min(frame.left, box.right - width));
    const isFree = (y) => taken.every((other) => Math.abs(other.y - y) >= TAG_HEIGHT || other.x > x + width || other.x + other.width < x);
    const fits = (y) => y >= frame.top && y + TAG_HEIGHT <= frame.top + frame.height;
    const y = [box.top - TAG_HEIGHT, box.bottom, box.top].filter(fits).find(isFree);
    if (y === undefined) continue;
    taken.push({ x, y, width });
    tag(context, text, x, y, ...(isNamed(label) ? ["#04101a", labelColour(label)] : [INK]));
  }
}

export function paintAxes(context, frame) {
  const { left, top, width, height } = frame;
  Object.assign(context, { fillStyle: FAINT_INK, textAlign: "right" });
  for (const hz of frequencyTicks(frame.low_hz, frame.high_hz, height / 32)) {
    context.fillRect(left - 4, Math.round(frame.y(hz)) - 1, 4, 1);
    context.fillText(hertzText(hz), left - 7, Math.max(top + 6, frame.y(hz)));
  }
  context.textAlign = "center";
  let free = left + TICK_ROOM / 4;
  for (const run of frame.runs) {
    const step_s = TICK_STEPS_S.find((each_s) => (each_s * frame.scale) / run.column_s >= TICK_ROOM) ?? 120;
    const epoch_s = run.epoch_s ?? 0;
    const first_s = Math.max(run.start_s, secondsAt(run, frame.tail));
    for (let tick_s = Math.ceil((first_s + epoch_s) / step_s) * step_s; tick_s - epoch_s < endOf(run); tick_s += step_s) {
      const x = frame.x(placeOf(run, tick_s - epoch_s));
      if (x > left + width - TICK_ROOM / 3) break;
      if (x < free) continue;
      context.fillRect(x, top + height, 1, 4);
      context.fillText(run.epoch_s === null ? placeText(tick_s).slice(0, -2) : runClock(run, tick_s), x, top + height + 14);
      free = x + TICK_ROOM * 0.75;
    }
  }
}

/** What lies under the pointer. */
export function paintReadout(context, frame, { x, y }) {
  const place = frame.tail + (x - frame.left) / frame.scale;
  const run = frame.runs.find(({ first, count }) => place >= first && place < first + count);
  if (!run || x < frame.left || y > frame.top + frame.height) return;
  const at_s = secondsAt(run, place);
  const hz = frame.high_hz * (frame.low_hz / frame.high_hz) ** ((y - frame.top) / frame.height);
  const text = `${hertzText(hz)} · ${run.epoch_s === null ? placeText(at_s) : runClock(run, at_s + run.epoch_s)}`;
  const room = frame.left + frame.width - context.measureText(text).width - 10;
  tag(context, text, Math.min(x + 14, room), Math.min(y + 14, frame.top + frame.height - TAG_HEIGHT), INK);
}

function tag(context, text, x, y, ink, backing = BACKING) {
  context.fillStyle = backing;
  context.fillRect(x, y, context.measureText(text).width + 10, TAG_HEIGHT);
  Object.assign(context, { fillStyle: ink, textAlign: "left" }).fillText(text, x + 5, y + TAG_HEIGHT / 2 + 0.5);
}

function shortened(text, most) {
  const letters = [...text];
  return letters.length > most ? `${letters.slice(0, Math.max(1, most - 1)).join("")}…` : text;
}
