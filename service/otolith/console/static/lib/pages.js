// One page of detections at a time, so that the tab never holds more.

import { el } from "./dom.js";

export class Pages {
  #cursors = [];
  #next = null;

  /** `onTurn` loads the page at `cursor`. */
  constructor(backText, onwardText, onTurn) {
    this.back = el("button", { hidden: true, onclick: () => onTurn(this.#cursors.pop()) }, backText);
    this.onward = el("button", { hidden: true, onclick: () => onTurn(this.#cursors.push(this.#next)) }, onwardText);
  }

  get cursor() {
    return this.#cursors.at(-1);
  }

  reset() {
    this.#cursors = [];
  }

  /** While a page loads, a second click must not turn from the same place again. */
  show(next = null) {
    this.#next = next;
    this.back.hidden = !this.#cursors.length;
    this.onward.hidden = next === null;
  }
}

/** Gives a function that starts a new load, and so cancels the one before. */
export function latestOnly(viewSignal) {
  let current = new AbortController();
  viewSignal.addEventListener("abort", () => current.abort());
  return () => {
    current.abort();
    current = new AbortController();
    return current.signal;
  };
}
