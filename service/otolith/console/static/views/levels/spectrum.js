// The levels that each band stays under, for given shares of the time.

import { el, fill } from "../../lib/dom.js";
import { frequencyTicks, hertzText } from "../../lib/format.js";
import { asPercent } from "../../lib/picture.js";
import { chooseIntervals } from "../history/chart.js";
import { bandPlace, decibelScale, decibelText, drawing, keyItem, sideAxis, unitText } from "./drawing.js";

const RANGES = [[1, 99, "outer"], [5, 95, "middle"], [25, 75, "inner"]];
const TICK_ROOM_PX = 75;

export function percentileSpectrum({ bands_hz, percents, percentiles_db, mean_db, level_unit }) {
  const at = (percent) => percentiles_db[percents.indexOf(percent)];
  const scale = decibelScale([...percentiles_db.flat(), ...mean_db]);
  const points = (values) => values.flatMap((db, band) => (db === null ? [] : `${bandPlace(bands_hz[band], bands_hz)} ${scale.down(db)}`));
  const areas = RANGES.map(([low, high, name]) => [name, `M${[...points(at(low)), ...points(at(high)).reverse()].join("L")}z`]);
  const lines = [["spl", at(50)], ["mean", mean_db]].map(([name, values]) => [name, `M${points(values).join("L")}`]);
  const hint = "The level that each band stayed under, for these shares of the minutes.";
  const readout = el("p", { class: "small readout", "aria-live": "polite" }, hint);
  const describe = (band) => {
    if (band === null || mean_db[band] === null) return fill(readout, hint);
    const shares = [5, 25, 50, 75, 95].map((percent) => `${percent}%: ${decibelText(at(percent)[band])}`);
    return fill(readout, el("b", {}, hertzText(bands_hz[band])), ` · ${shares.join(" · ")} · mean power: ${decibelText(mean_db[band])}`);
  };
  const plot = el("div", { class: "plot fixed spread", tabindex: 0, role: "application", "aria-label": "Chart. Arrow keys choose a band." }, drawing(scale.ticks, [...areas, ...lines]));
  chooseIntervals(plot, bands_hz.length, describe, () => {});
  const hasRoom = (hz) => (1 - bandPlace(hz, bands_hz)) * innerWidth > TICK_ROOM_PX;
  const ticks = frequencyTicks(bands_hz[0], bands_hz.at(-1), innerWidth / TICK_ROOM_PX).filter(hasRoom);
  return el("div", { class: "stack" },
    el("h2", {}, `Percentiles by decidecade band, ${unitText(level_unit)}`),
    readout,
    el("div", { class: "axes" },
      el("div", { class: "spread" }, sideAxis(scale.ticks)),
      el("div", {}, plot, el("div", { class: "time-axis one-line muted small" }, ticks.map((hz) => el("span", { style: { left: asPercent(bandPlace(hz, bands_hz)) } }, hertzText(hz)))))),
    el("p", { class: "muted small row key-line" }, keyItem("spl", "Median"), keyItem("mean", "Mean power"), RANGES.toReversed().map(([low, high, name]) => keyItem(name, `${low} to ${high}%`))));
}
