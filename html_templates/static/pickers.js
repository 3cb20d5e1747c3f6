// One picker for each parameter, for the machine and for the cost, and the overlays that they choose.
"use strict";

const MOST_OVERLAYS = 28;
const NOT_SET = "(none)";

/** A series may have had other parameters than the benchmark has today. */
const AXES = [
  ...Array.from({ length: DATA.series.reduce((most, { params }) => Math.max(most, params.length), 0) }, (_, axis) => ({
    name: DATA.paramNames[axis] ?? `parameter ${axis + 1}`, of: ({ params }) => params[axis] ?? NOT_SET, isParameter: true,
  })),
  { name: "Measured on", of: ({ track }) => HISTORY.tracks[track].label },
  { name: "Cost", of: ({ cost }) => cost || (DATA.series[0].unit === "seconds" ? "time" : "its own value"), isCost: true },
].map((axis) => ({ ...axis, values: [...new Set(DATA.series.map(axis.of))] }));

/** Not every combination exists, so this is the series that differs least from the one in focus. */
function nearest(chosen, value) {
  const distance = (series) => AXES.filter((axis) => view.series && axis.of(series) !== axis.of(view.series)).length;
  return DATA.series.filter((series) => chosen.of(series) === value).reduce((a, b) => (distance(b) < distance(a) ? b : a));
}

function buildPickers(onChange) {
  const shared = AXES.filter(({ values, isParameter }) => isParameter && values.length === 1);
  byId("shared").textContent = shared.map(({ name, values }) => `${name}=${values[0]}`).join(", ");
  for (const axis of AXES.filter(({ values, isCost, isParameter }) => values.length > 1 || !(isCost || isParameter))) {
    axis.select = element("select", { onchange: () => onChange({ series: nearest(axis, axis.select.value), heights: null }) },
      ...axis.values.map((value) => new Option(value, value)));
    axis.tick = element("input", { type: "checkbox", ariaLabel: `Overlay every value of ${axis.name}`, onchange() {
      view.spread[axis.tick.checked ? "add" : "delete"](axis.name);
      onChange({ heights: null });
    } });
    byId("pickers").append(element("div", { className: axis.isParameter || axis.isCost ? "picker" : "picker wide" },
      element("label", {}, axis.name, axis.select),
      element("label", { className: "tick", hidden: axis.isCost || axis.values.length < 2 }, axis.tick, "overlay all")));
  }
}

function showPickers(onChange) {
  for (const { select, tick, name, of } of AXES.filter((axis) => axis.select)) {
    select.value = view.series ? of(view.series) : null;
    tick.checked = view.spread.has(name);
  }
  byId("kept").replaceChildren(...view.kept.map((series) => {
    const [name] = legendNames([series], DATA.series.filter(({ cost }) => cost === series.cost));
    const remove = () => {
      byId("keep").focus();
      onChange({ kept: view.kept.filter((one) => one !== series), heights: null });
    };
    return element("button", { type: "button", ariaLabel: `Remove ${name} from the chart`, onclick: remove }, `${name || series.name} ✕`);
  }));
}

/** The one in focus first. One axis holds one unit, so the kept cases follow it to another cost. */
function shownSeries() {
  const { series: focus } = view;
  const isAlike = (series, other, isFree) => AXES.every((axis) => isFree(axis) || axis.of(series) === axis.of(other));
  const overlays = DATA.series.filter((series) => series.cost === focus.cost && (
    isAlike(series, focus, ({ name }) => view.spread.has(name)) ||
    view.kept.some((kept) => isAlike(series, kept, ({ isCost }) => isCost))));
  return [...new Set([focus, ...overlays])];
}

/** Each is named by what differs among them. */
function legendNames(shown, among = shown) {
  const differing = AXES.filter((axis) => new Set(among.map(axis.of)).size > 1);
  return shown.map((series) => differing.map(({ name, of, isParameter }) => (isParameter ? `${name}=${of(series)}` : of(series))).join(", "));
}
