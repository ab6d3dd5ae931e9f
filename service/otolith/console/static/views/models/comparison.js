// A retrained model against the one that was in use, on reviews that it had not learnt.

import { el } from "../../lib/dom.js";
import { countText, plural } from "../../lib/format.js";
import { labelChip } from "../../lib/labels.js";

const MOST_CHANGES_SHOWN = 8;

function share(right, tested, kind) {
  return el("div", { class: `share ${kind}` },
    el("span", {}, `${countText(right)} of ${countText(tested)}`),
    el("div", {}, el("i", { style: { width: `${(100 * right) / tested}%` } })));
}

function labelRow({ label, reviews, tested, current_right, new_right, current_wrong, new_wrong }) {
  return el("tr", {},
    el("td", {}, label === "unknown" ? el("span", { class: "muted" }, "Rejected or unknown") : labelChip(label)),
    el("td", { class: "number wide-only" }, countText(reviews)),
    tested
      ? [el("td", {}, share(current_right, tested, "before")), el("td", {}, share(new_right, tested, "after"))]
      : el("td", { colspan: 2, class: "muted small" }, "Too few to test"),
    el("td", { class: "number" }, `${current_wrong} → ${new_wrong}`));
}

function changeList({ unreviewed, changes }) {
  const total = changes.reduce((sum, { count }) => sum + count, 0);
  return el("div", { class: "changes small" },
    el("p", {}, `Of ${plural(unreviewed, "unreviewed sound")} tried, ${total ? countText(total) : "none"} would get another label${total ? ":" : "."}`),
    changes.slice(0, MOST_CHANGES_SHOWN).map(({ before, after, count }) =>
      el("p", { class: "row" }, el("b", {}, countText(count)), labelChip(before), "→", labelChip(after))),
    changes.length > MOST_CHANGES_SHOWN && el("p", { class: "muted" }, "and rarer changes."));
}

export function comparison(result) {
  const heading = (text, kind) => el("th", { class: kind, scope: "col" }, text);
  return el("div", { class: "stack comparison" },
    el("p", { class: "verdict" }, result.verdict),
    el("table", {},
      el("tr", {}, heading("Your label"), heading("Reviews", "number wide-only"), heading("Right before"), heading("Right with this"), heading("Given wrongly", "number")),
      result.labels.map(labelRow)),
    result.unreviewed > 0 && changeList(result),
    el("ul", { class: "muted small" }, result.notes.map((note) => el("li", {}, note))));
}
