// The broadband level and the long-term spectrogram, on one time axis.

import { el, fill } from "../../lib/dom.js";
import { durationText, frequencyTicks, hertzText, levelText, placeText, timeText, zoneName } from "../../lib/format.js";
import { asPercent } from "../../lib/picture.js";
import { chooseIntervals, timeAxis } from "../history/chart.js";
import { bandPlace, decibelScale, decibelText, drawing, keyItem, sideAxis, unitText } from "./drawing.js";

// So that one blast, or one dead band, does not take the whole colour scale.
const COLOUR_SHARES = [0.01, 0.999];

export function overTime({ start_time, column_s, spl_db, peak_db, levels_db, bands_hz, level_unit }, shades, onZoom) {
  const count = spl_db.length;
  const first_ms = start_time && Date.parse(start_time);
  const edge = (index) => new Date(first_ms + index * column_s * 1000).toISOString();
  const hint = `Each column is ${durationText(column_s)}.${start_time ? " Click or drag to zoom in." : ""}`;
  const readout = el("p", { class: "small readout", "aria-live": "polite" }, hint);
  const describe = (index) => {
    if (index === null) return fill(readout, hint);
    const bands = (levels_db[index] ?? []).map((db) => db ?? -Infinity);
    const loudest = bands.indexOf(Math.max(...bands));
    const facts = [
      spl_db[index] !== null && `SPL ${levelText(spl_db[index], level_unit)}`,
      peak_db[index] !== null && `peak ${decibelText(peak_db[index])}`,
      bands.length ? `loudest band ${hertzText(bands_hz[loudest])} at ${decibelText(bands[loudest])}` : "nothing heard",
    ];
    const when = start_time ? timeText(edge(index)) : placeText(index * column_s);
    return fill(readout, el("b", {}, `${when} + ${durationText(column_s)}`), ` · ${facts.filter(Boolean).join(" · ")}`);
  };

  // Minutes from before broadband levels were stored have only their bands.
  const scale = spl_db.some((db) => db !== null) && decibelScale([...spl_db, ...peak_db]);
  const steps = (values) => values.map((db, at) => (db === null ? "" : `${values[at - 1] == null ? "M" : "L"}${at / count} ${scale.down(db)}H${(at + 1) / count}`)).join("");
  const sorted = Float32Array.from(levels_db.flat().filter((db) => db !== null)).sort();
  const [low_db, high_db] = COLOUR_SHARES.map((share, at) => [Math.floor, Math.ceil][at](sorted[Math.floor(share * sorted.length)] + (at - 0.5)));
  const colourOf = (db) => shades[Math.round(255 * Math.min(1, Math.max(0, (db - low_db) / (high_db - low_db))))];
  const plot = el("div", { class: `plot${start_time ? "" : " fixed"}`, tabindex: 0, role: "application", "aria-label": "Chart. Arrow keys choose a column, and Enter zooms in." },
    scale && el("div", { class: "broadband" }, drawing(scale.ticks, [["peak", steps(peak_db)], ["spl", steps(spl_db)]])),
    picture(count, bands_hz.length, (column, band) => levels_db[column]?.[band] != null && colourOf(levels_db[column][band]), "bands deaf"));
  chooseIntervals(plot, count, describe, (first, last) => start_time && onZoom(edge(first), edge(last + 1)));
  const ticks = frequencyTicks(bands_hz[0], bands_hz.at(-1), 11).map((hz) => [1 - bandPlace(hz, bands_hz), hertzText(hz)]);
  return el("div", { class: "stack" },
    el("h2", {}, `Broadband level and long-term spectrogram, ${unitText(level_unit)}`),
    readout,
    el("div", { class: "axes" },
      el("div", {}, scale && el("div", { class: "broadband" }, sideAxis(scale.ticks)), el("div", { class: "bands" }, sideAxis(ticks))),
      el("div", {}, plot, start_time ? timeAxis(first_ms, count * column_s, innerWidth) : lengthAxis(count * column_s))),
    el("p", { class: "muted small row key-line" },
      scale && [keyItem("spl", "SPL"), keyItem("peak", "Peak")],
      el("span", { class: "row" }, `Decidecade band ${decibelText(low_db, 0)}`, picture(shades.length, 1, (at) => shades[at], "colours"), decibelText(high_db, 0)),
      el("span", { class: "row" }, el("i", { class: "deaf key" }), "Nothing heard"),
      el("span", { class: "grow" }),
      start_time ? `Times are ${zoneName()}` : "Recordings with no date, end to end"));
}

/** A pixel for each cell, clear where `colourAt` gives none. Rows count from the bottom. */
function picture(width, height, colourAt, name) {
  const image = new ImageData(width, height);
  for (let row = 0; row < height; row++) {
    for (let column = 0; column < width; column++) {
      const colour = colourAt(column, row);
      if (colour) image.data.set([...colour, 255], 4 * ((height - 1 - row) * width + column));
    }
  }
  const canvas = el("canvas", { width, height, class: name });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

function lengthAxis(length_s) {
  return el("div", { class: "time-axis muted small" }, [0, 0.25, 0.5, 0.75].map((share) => el("span", { style: { left: asPercent(share) } }, placeText(share * length_s).slice(0, -2))));
}
