// The alarm's sound. It is one looped buffer, since a hidden tab's timers all but stop.

// Two notes where hearing and small loudspeakers are best, then a rest to talk in.
const NOTES_HZ = [988, 784, 988, 784];
const NOTE_S = 0.18;
const ROUND_S = 1.6;
const LOUDNESS = 0.4;

export class Siren {
  #context = new AudioContext();
  #buffer;
  #source = null;

  /** `onChange` is called when the browser allows sound, or takes that back. */
  constructor(onChange) {
    const { sampleRate } = this.#context;
    this.#buffer = this.#context.createBuffer(1, Math.round(ROUND_S * sampleRate), sampleRate);
    const length = Math.round(NOTE_S * sampleRate);
    NOTES_HZ.forEach((hz, order) => {
      const sample = (_, at) => LOUDNESS * Math.sqrt(Math.sin((Math.PI * at) / length)) * Math.sin((2 * Math.PI * hz * at) / sampleRate);
      this.#buffer.copyToChannel(Float32Array.from({ length }, sample), 0, order * length);
    });
    this.#context.onstatechange = onChange;
    // A browser allows sound only once someone has touched the page.
    for (const type of ["click", "keydown"]) addEventListener(type, () => this.#context.resume(), { capture: true });
  }

  get isAllowed() {
    return this.#context.state === "running";
  }

  set(isOn) {
    if (isOn) this.#source ??= this.#play(true);
    else this.#source = this.#source?.stop() ?? null;
  }

  test() {
    if (!this.#source) this.#play(false);
  }

  #play(loop) {
    const source = new AudioBufferSourceNode(this.#context, { buffer: this.#buffer, loop });
    source.connect(this.#context.destination);
    source.start();
    return source;
  }
}
