// Which detections a view shows: the controls, and what they mean in the address and to the API.

import { el, field, fill, select } from "./dom.js";
import { feed } from "./feed.js";
import { fromWallClock, isUtc, wallClock } from "./format.js";
import { labelChip } from "./labels.js";

const HOUR_MS = 3_600_000;
const PERIODS = [["", "All"], ["1", "Last hour"], ["24", "Last 24 hours"], ["168", "Last 7 days"], ["720", "Last 30 days"], ["range", "From … until …"]];
const REVIEWS = [
  ["unreviewed,confirmed,relabelled", "Not rejected"],
  ["unreviewed", "Unreviewed"],
  ["confirmed,relabelled", "Confirmed or relabelled"],
  ["confirmed", "Confirmed"],
  ["relabelled", "Relabelled"],
  ["rejected", "Rejected"],
  ["unreviewed,confirmed,relabelled,rejected", "Any"],
];
const NAMES = ["stream", "label", "min_confidence", "last_hours", "since", "until", "review"];
export const NOT_REJECTED = REVIEWS[0][0];

export const hasFilters = (params) => NAMES.some((name) => params.has(name));

export function withoutFilters(params) {
  return new URLSearchParams([...params].filter(([name]) => !NAMES.includes(name)));
}

/** The API's parameters. "Last hour" is fixed here, so that a chart, list and export agree. */
export function toQuery(params, defaultReview) {
  const hours = Number(params.get("last_hours"));
  const start = new Date(Date.now() - hours * HOUR_MS);
  const isRecent = hours > 0 && !isNaN(start);
  return {
    stream: params.get("stream"),
    label: params.getAll("label"),
    min_confidence: params.get("min_confidence"),
    since: isRecent ? start.toISOString() : params.get("since"),
    until: isRecent ? new Date().toISOString() : params.get("until"),
    review: params.get("review") ?? defaultReview,
  };
}

/** `use` is what is done with the times, such as "charted". */
export function unzonedNote(streams, use) {
  const text = `Some times in ${streams.join(", ")} are a recorder's clock with no known zone. They are ${use} as if they were UTC. Storing those files again with --timezone corrects them.`;
  return streams.length > 0 && el("p", { class: "small unzoned" }, text);
}

/** The controls change `params`, and then call `onChange`. */
export function filterBar(params, defaultReview, onChange, ...extras) {
  const set = (name, ...values) => {
    params.delete(name);
    for (const value of values) if (value) params.append(name, value);
  };
  const choose = (name, choices, usual = "") => {
    const chosen = params.get(name) ?? usual;
    const onchange = ({ target }) => onChange(set(name, target.value === usual ? "" : target.value));
    // An address may hold a value that the list lacks.
    return select(choices.some(([value]) => value === chosen) ? choices : [...choices, [chosen, chosen]], chosen, { onchange });
  };
  const streams = feed.station.known_streams.map((name) => [name, name]);
  const confidences = [30, 50, 60, 70, 80, 90, 95, 99].map((percent) => [String(percent / 100), `${percent}% or more`]);
  const caveat = unzonedNote(feed.station.unzoned_streams, "filtered");
  const showCaveat = () => caveat && (caveat.hidden = !["last_hours", "since", "until"].some((name) => params.has(name)));
  showCaveat();
  return el("details", { class: "filters", open: matchMedia("(min-width: 761px)").matches },
    el("summary", { class: "button" }, hasFilters(params) ? "Filters (in use)" : "Filters"),
    el("div", { class: "row" },
      field("Stream", choose("stream", [["", "All"], ...streams])),
      labelChoice(params, (labels) => onChange(set("label", ...labels))),
      field("Confidence", choose("min_confidence", [["", "Any"], ...confidences])),
      field("Review state", choose("review", REVIEWS, defaultReview)),
      periodFields(params, set, () => onChange(showCaveat())),
      extras),
    caveat);
}

function labelChoice(params, onChange) {
  const chosen = new Set(params.getAll("label"));
  const summary = el("summary", { class: "button", "aria-describedby": "label-filter-name" });
  const describe = () => fill(summary, chosen.size === 1 ? labelChip([...chosen][0]) : chosen.size ? `${chosen.size} labels` : "All");
  const box = (label) => {
    const onchange = ({ target }) => {
      chosen[target.checked ? "add" : "delete"](label);
      describe();
      onChange([...chosen]);
    };
    return el("label", { class: "row" }, el("input", { type: "checkbox", checked: chosen.has(label), onchange }), labelChip(label));
  };
  const list = el("div", { class: "panel", tabindex: -1 });
  summary.onclick = () => fill(list, [...new Set([...feed.station.known_labels, ...chosen])].map(box));
  const menu = el("details", { class: "menu" }, describe(), list);
  menu.addEventListener("focusout", ({ relatedTarget }) => (menu.open &&= menu.contains(relatedTarget)));
  menu.onkeydown = ({ key }) => {
    if (key !== "Escape") return;
    menu.open = false;
    summary.focus();
  };
  return el("div", { class: "field" }, el("span", { id: "label-filter-name" }, "Labels"), menu);
}

export function periodFields(params, set, onChange) {
  const isRange = params.has("since") || params.has("until");
  const edges = [["since", "From"], ["until", "Until"]].map(([name, text]) => {
    const moment = Date.parse(params.get(name));
    const value = isNaN(moment) ? null : wallClock(moment).slice(0, 19);
    const onchange = ({ target }) => target.validity.valid && onChange(set(name, target.value && fromWallClock(target.value)));
    const input = el("input", { type: "datetime-local", step: 1, min: "1900-01-01T00:00", max: "9998-12-31T00:00", value, onchange });
    return Object.assign(field(`${text} (${isUtc() ? "UTC" : "local"})`, input), { hidden: !isRange });
  });
  const onchange = ({ target: { value } }) => {
    for (const edge of edges) {
      edge.hidden = value !== "range";
      edge.control.value = "";
    }
    set("since");
    set("until");
    onChange(set("last_hours", value === "range" ? "" : value));
  };
  return [field("Time", select(PERIODS, isRange ? "range" : (params.get("last_hours") ?? ""), { onchange })), edges];
}
