// A page of thumbnails to judge: the least certain first, or those most like one example.

import { get } from "../lib/api.js";
import { el, field, fill, keyButton, notice, pressShortcut, select, showFailure, toast, toastFailure } from "../lib/dom.js";
import { feed } from "../lib/feed.js";
import { filterBar, hasFilters, toQuery, withoutFilters } from "../lib/filters.js";
import { countText, zoneName } from "../lib/format.js";
import { labelChip } from "../lib/labels.js";
import { latestOnly, Pages } from "../lib/pages.js";
import * as playback from "../lib/playback.js";
import { askForLabel, canUndo, confirm, onReviewed, recentLabels, reject, relabel, undo } from "../lib/reviews.js";
import { keepInAddress, linkTo, openDetection } from "../lib/route.js";
import { Grid } from "./review/grid.js";

const PAGE_CARDS = 48;
// How many sounds "more like this" compares closely. Each step takes about four times as long.
const DEPTHS = [300, 1200, 5000];
const ORDERS = [["uncertain", "Least certain first"], ["newest", "Newest first"], ["oldest", "Oldest first"]];

export function mount(root, params, signal) {
  const like = params.has("like") ? encodeURIComponent(params.get("like")) : null;
  const newLoad = latestOnly(signal);
  const grid = new Grid(showState);
  const body = el("div");
  const state = el("span", { class: "muted small grow", "aria-live": "polite" });
  const numbered = el("span", { class: "row" });
  const pages = new Pages("← Previous", "Next page →", () => load({ takesFocus: true }));
  const deeper = el("button", { hidden: true, onclick: searchDeeper }, "Search deeper");
  const depths = [...DEPTHS];
  let isEmpty = false;

  async function fetchPage(signal) {
    const query = toQuery(params, "unreviewed");
    if (!like) return get("v1/detections", { ...query, limit: PAGE_CARDS, order: params.get("order") ?? "uncertain", cursor: pages.cursor }, signal);
    const [example, { detections, searched }] = await Promise.all([
      get(`v1/detections/${like}`, {}, signal),
      get(`v1/detections/${like}/similar`, { ...query, limit: PAGE_CARDS - 1, depth: depths[0] }, signal),
    ]);
    deeper.hidden = searched <= depths[0] || depths.length === 1;
    return { detections: [{ ...example, isExample: true }, ...detections] };
  }

  async function load({ takesFocus = false } = {}) {
    const signal = newLoad();
    isEmpty = false;
    deeper.hidden = true;
    pages.show();
    grid.show([], signal);
    fill(body, el("p", { class: "muted" }, like ? "Comparing sounds. A first search takes some seconds…" : "Loading…"));
    try {
      const { detections, next } = await fetchPage(signal);
      pages.show(next);
      isEmpty = !detections.length;
      fill(body, isEmpty ? nothingToReview(params) : grid.element);
      grid.show(detections, signal);
      if (takesFocus) grid.focus(0);
    } catch (error) {
      showFailure(body, error, load, el("a", { class: "button", href: linkTo("review") }, "Start over"));
    }
  }

  function searchDeeper() {
    depths.shift();
    load({ takesFocus: true });
  }

  /** A verdict is for the selection, or else for the card in focus. */
  const judging = (give) => () => {
    give(grid.targets());
    grid.moveOn();
  };
  async function label() {
    const targets = grid.targets();
    const chosen = await askForLabel(targets.length);
    if (chosen) judging(() => relabel(targets, chosen))();
  }
  async function play() {
    const speed = playback.audibleSpeed(grid.current);
    toast(`Playing: ${playback.speedText(speed).toLowerCase()}`);
    await playback.load(grid.current, speed).then(() => playback.player.play()).catch(toastFailure);
  }
  const undoing = keyButton("u", "Undo", undo);
  const onCards = [
    keyButton("c", "✓ Confirm", judging(confirm)),
    keyButton("l", "✎ Label…", label),
    keyButton("r", "✕ Reject", judging(reject)),
    keyButton("p", "Play", play),
    keyButton("o", "Open", () => openDetection(grid.current.id)),
    keyButton("m", "More like this", () => (location.hash = linkTo("review", { like: grid.current.id }))),
    keyButton("a", "Select all", () => grid.toggleAll()),
  ];
  const actions = el("div", { class: "actions panel row" }, onCards, undoing, numbered, state);

  function showState() {
    for (const each of onCards) each.disabled = !grid.current;
    undoing.disabled = !canUndo();
    if (numbered.children.length !== recentLabels.length) {
      fill(numbered, recentLabels.map((name, at) => keyButton(String(at + 1), labelChip(name), () => grid.current && judging((cards) => relabel(cards, name))())));
    }
    const { selected, reviewed, shown } = grid.tally();
    fill(state, selected ? `${countText(selected)} selected` : shown ? `${reviewed} of ${shown} on this page reviewed` : "");
  }

  const refilter = () => {
    keepInAddress(params);
    pages.reset();
    load();
  };
  const order = select(ORDERS, params.get("order") ?? "uncertain", { onchange: ({ target }) => refilter(params.set("order", target.value)) });
  pages.onward.append(el("kbd", { "aria-hidden": "true" }, "N"));
  pages.onward.setAttribute("aria-keyshortcuts", "n");
  root.className = "stack";
  fill(root,
    like && el("div", { class: "row heading" }, el("h1", { class: "grow" }, "Most like the first sound"), el("a", { class: "button", href: linkTo("review") }, "Back to the least certain")),
    filterBar(params, "unreviewed", refilter, !like && field("Order", order)),
    el("p", { class: "muted small row" },
      el("span", { class: "keys" }, el("kbd", {}, "← ↑ ↓ →"), " move, ", el("kbd", {}, "Space"), " selects, ", el("kbd", {}, "Shift"), " selects a run."),
      el("span", { class: "grow" }),
      `Times are ${zoneName()}`),
    body,
    el("div", { class: "row" }, pages.back, pages.onward, like && el("button", { onclick: () => load({ takesFocus: true }) }, "Search again"), deeper),
    actions);
  addEventListener("keydown", (event) => document.querySelector("dialog[open]") || pressShortcut(root, event), { signal });
  signal.addEventListener("abort", playback.stop);
  onReviewed((detections) => grid.update(detections), signal);
  feed.on("message", ({ type }) => type === "detection" && isEmpty && !hasFilters(params) && load(), signal);
  feed.on("connected", () => grid.current ?? load(), signal);
  load({ takesFocus: true });
}

function nothingToReview(params) {
  if (hasFilters(params)) {
    const href = linkTo("review", withoutFilters(params));
    return notice("Nothing matches", "Widen the time, or choose more labels.", el("a", { class: "button", href }, "Clear the filters"));
  }
  const advice = "New detections appear here as they are heard. If you have corrected labels, a new model can learn from them.";
  return notice("Nothing is waiting for review", advice, el("a", { class: "button", href: linkTo("models") }, "Open Retrain"));
}
