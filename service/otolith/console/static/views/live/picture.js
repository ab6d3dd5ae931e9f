// The scrolling spectrogram: its canvas, its motion, and the pointer.

import { el } from "../../lib/dom.js";
import { openDetection } from "../../lib/route.js";
import { FONT, paintAxes, paintBoxes, paintReadout, paintSound } from "./painting.js";
import { CAPACITY } from "./timeline.js";

const [AXIS_WIDTH, AXIS_HEIGHT] = [56, 24];
// Columns come in bursts. The picture trails them by this long, and changes its speed gently.
const TRAIL_S = 0.6;
const EASING_S = 0.15;
const LONGEST_FRAME_S = 0.1;
// A finger is wider than a click's box.
const REACH = 6;

export class Picture {
  canvas = el("canvas", { role: "img", "aria-label": "Live spectrogram. Its detections are listed beside it." });
  /** What was drawn last. */
  boxes = [];
  #timeline;
  #detections;
  #view = { span_s: 30, band: [0, Infinity], isPaused: false, chosenId: null, pointer: null };
  #head = 0;
  #speed = 0;
  #isStale = true;
  #onResumed;

  /** `onResumed` is called when a paused picture has to move on, because the ring has come round. */
  constructor(timeline, detections, onResumed, signal) {
    [this.#timeline, this.#detections, this.#onResumed] = [timeline, detections, onResumed];
    const sizes = new ResizeObserver(() => this.change());
    sizes.observe(this.canvas);
    signal.addEventListener("abort", () => sizes.disconnect());
    this.canvas.onpointermove = ({ offsetX: x, offsetY: y, pointerType }) => pointerType === "mouse" && this.change({ pointer: { x, y } });
    this.canvas.onpointerleave = () => this.change({ pointer: null });
    this.canvas.onclick = ({ offsetX: x, offsetY: y }) => {
      const id = this.#idAt({ x, y });
      if (id !== null) openDetection(id);
    };
    let before_ms = performance.now();
    const step = (now_ms) => {
      if (signal.aborted) return;
      requestAnimationFrame(step);
      this.#move(Math.min(LONGEST_FRAME_S, Math.max(0, now_ms - before_ms) / 1000));
      before_ms = now_ms;
      if (this.#isStale) this.#paint();
    };
    requestAnimationFrame(step);
  }

  /** Sets any of `span_s`, `band`, `isPaused` and `chosenId`, and draws again. */
  change(view = {}) {
    Object.assign(this.#view, view);
    this.#isStale = true;
  }

  get #spanColumns() {
    return this.#view.span_s / (this.#timeline.runs[0]?.column_s ?? 1);
  }

  #move(passed_s) {
    const { end, runs } = this.#timeline;
    const behind = end - this.#head;
    if (this.#view.isPaused) {
      if (behind + this.#spanColumns < CAPACITY) return;
      this.change({ isPaused: false });
      this.#onResumed();
    }
    if (behind < 0.05 || !runs.length) return;
    this.#speed += (behind / TRAIL_S - this.#speed) * Math.min(1, passed_s / EASING_S);
    this.#head = Math.min(end, this.#head + this.#speed * passed_s);
    if (behind > this.#spanColumns / 2) [this.#head, this.#speed] = [end, 0];
    this.#isStale = true;
  }

  /** The plot's place on the canvas, what it shows, and the way from a place or frequency to pixels. */
  #frame(canvasWidth, canvasHeight) {
    const [left, top, width, height] = [AXIS_WIDTH, 0, canvasWidth - AXIS_WIDTH, canvasHeight - AXIS_HEIGHT];
    const [head, tail, scale] = [this.#head, this.#head - this.#spanColumns, width / this.#spanColumns];
    const runs = this.#timeline.runs.filter((run) => run.first + run.count > tail && run.first - run.lead < head);
    const whole = [Math.min(...runs.map((run) => run.low_hz)), Math.max(...runs.map((run) => run.high_hz))];
    const chosen = [Math.max(whole[0], this.#view.band[0]), Math.min(whole[1], this.#view.band[1])];
    const [low_hz, high_hz] = chosen[0] < chosen[1] ? chosen : whole;
    const x = (place) => left + (place - tail) * scale;
    const y = (hz) => top + (height * Math.log(high_hz / Math.max(hz, 1))) / Math.log(high_hz / low_hz);
    return { left, top, width, height, head, tail, scale, runs, low_hz, high_hz, x, y };
  }

  #paint() {
    this.#isStale = false;
    const { canvas } = this;
    const { clientWidth, clientHeight } = canvas;
    const [width, height] = [clientWidth, clientHeight].map((size) => Math.round(size * devicePixelRatio));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    const context = canvas.getContext("2d");
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    context.clearRect(0, 0, clientWidth, clientHeight);
    Object.assign(context, { font: FONT, textBaseline: "middle" });
    const frame = this.#frame(clientWidth, clientHeight);
    const { pointer, chosenId } = this.#view;
    const pointedId = pointer && this.#idAt(pointer);
    context.save();
    context.beginPath();
    context.rect(frame.left, frame.top, frame.width, frame.height);
    context.clip();
    paintSound(context, frame, this.#timeline);
    this.boxes = paintBoxes(context, frame, this.#detections, pointedId ?? chosenId);
    if (pointer) paintReadout(context, frame, pointer);
    context.restore();
    if (frame.runs.length) paintAxes(context, frame);
    canvas.style.cursor = pointedId === null ? "" : "pointer";
  }

  /** The smallest box there, since a ship's box holds everything else. */
  #idAt({ x, y }) {
    const area = ({ left, right, top, bottom }) => (right - left) * (bottom - top);
    const hits = this.boxes.filter(({ left, right, top, bottom }) => x > left - REACH && x < right + REACH && y > top - REACH && y < bottom + REACH);
    return hits.sort((one, other) => area(one) - area(other))[0]?.detection.id ?? null;
  }
}
