// The last minutes of a stream's picture, in a ring of fixed size. Places in it count columns.

// Over three minutes, which leaves time to look at a paused picture.
export const CAPACITY = 8192;
// Between two runs of one recording there is room to say why; between files, for a line.
const GAP_COLUMNS = 48;
const JOIN_COLUMNS = 4;
// More than a sound card drifts in a few minutes, and less than a restart takes.
const CLOCKS_AGREE_S = 2;
// Longer than any sound that could reach from one file into another.
const REACH_S = 120;

/**
 * A run is unbroken sound: the station's `run` message, with its `first` place and its `count`.
 * `shifts` turn the seconds of its file, and of those joined before it, into its own.
 */
export class Timeline {
  runs = [];
  end = 0;
  image = Object.assign(document.createElement("canvas"), { width: CAPACITY });
  #colours;

  /** `shades` are 256 RGB triples. */
  constructor(shades) {
    this.#colours = new Uint32Array(Uint8Array.from(shades.flatMap((rgb) => [...rgb, 255])).buffer);
  }

  clear() {
    this.runs = [];
  }

  begin(message) {
    const last = this.runs.at(-1);
    const missing_s = last?.file === message.file && !message.joined ? message.start_s - endOf(last) : -1;
    const shifts = new Map([[message.file, 0]]);
    for (let at = this.runs.length - 1, next = message, shift_s = 0; next.joined && at >= 0; next = this.runs[at--]) {
      if (message.start_s - (next.start_s + shift_s) > REACH_S) break;
      shift_s += next.start_s - endOf(this.runs[at]);
      shifts.set(this.runs[at].file, shift_s);
    }
    const lead = !last || message.joined ? 0 : missing_s < 0 ? JOIN_COLUMNS : GAP_COLUMNS;
    const run = { ...message, missing_s, shifts, lead, count: 0 };
    run.first = this.end += run.lead;
    if (this.image.height !== run.rows) this.image.height = run.rows;
    this.runs.push(run);
    this.date(run.start_s, run.time);
    this.#forget();
  }

  /** Ties the present run's seconds to the clock, anew each time, since a sound card drifts. */
  date(at_s, time) {
    const isUnzoned = Boolean(time) && !time.endsWith("Z");
    const epoch_s = time ? Date.parse(isUnzoned ? `${time}Z` : time) / 1000 - at_s : null;
    if (this.runs.length) Object.assign(this.runs.at(-1), { epoch_s, isUnzoned });
  }

  /** Shades, column by column, lowest row first. */
  add(shades) {
    const run = this.runs.at(-1);
    const count = shades.length / run.rows;
    const patch = new ImageData(count, run.rows);
    const pixels = new Uint32Array(patch.data.buffer);
    for (let column = 0, cell = 0; column < count; column++) {
      for (let row = run.rows - 1; row >= 0; row--) pixels[row * count + column] = this.#colours[shades[cell++]];
    }
    const context = this.image.getContext("2d");
    for (const turn of [0, CAPACITY]) context.putImageData(patch, (this.end % CAPACITY) - turn, 0);
    run.count += count;
    this.end += count;
    this.#forget();
  }

  #forget() {
    while (this.runs[0].first + this.runs[0].count < this.end - CAPACITY) this.runs.shift();
  }
}

export const placeOf = (run, seconds) => run.first + (seconds - run.start_s) / run.column_s;
export const secondsAt = (run, place) => run.start_s + (place - run.first) * run.column_s;
export const endOf = (run) => secondsAt(run, run.first + run.count);

/** A detection's start and end in the run's seconds, or null if it is not in the run. */
export function spanIn(run, { file, channel, start_s, end_s, time }) {
  const span = [start_s, end_s].map((seconds) => seconds + run.shifts.get(file));
  if (!run.shifts.has(file) || channel !== run.channel || span[1] < run.start_s || span[0] > endOf(run)) return null;
  // A live stream counts its seconds from 0 again after a restart.
  const isOfThisRun = file !== null || !time || run.epoch_s === null || Math.abs(Date.parse(time) / 1000 - start_s - run.epoch_s) < CLOCKS_AGREE_S;
  return isOfThisRun ? span : null;
}
