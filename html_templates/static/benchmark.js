// A benchmark's page: drawing the view, and changing it.
"use strict";

const LOG_FROM_RATIO = 20;
let shown = [];
let renders = 0;

function selectedIndex() {
  const index = indexAt(view.series, view.at);
  return index < 0 ? view.series.newest : index;
}

function hashOfPoint(series, index) {
  return commitAt(series.track, series.records[index].place).hash;
}

function showHistory(index, leftOut) {
  const { series } = view;
  const [least, most] = extremes(shown.flatMap(({ records }) => records.map(({ value }) => value).filter((value) => !Number.isNaN(value))));
  const isLog = least > 0 && (view.isLog ?? most > LOG_FROM_RATIO * least);
  Object.assign(byId("log"), { checked: isLog, disabled: !(least > 0) });
  const hashes = HISTORY.tracks[series.track].commits.map((commit) => HISTORY.commits[commit][0]);
  const places = view.zoom?.map((hash) => hashes.indexOf(hash)).sort((a, b) => a - b);
  const zoom = places?.[0] >= 0 ? places : null;
  const heights = isLog && !(view.heights?.[0] > 0) ? null : view.heights;
  const note = drawHistory(byId("history"), shown, legendNames(shown), { index, zoom, heights, isLog }, resetZoom);
  byId("history-note").textContent = note + (leftOut ? ` ${leftOut} more overlays are left out.` : "");
  byId("history").style.height = shown.length > 4 ? `${360 + 8 * shown.length}px` : "";
}

async function render() {
  const { series } = view;
  const number = (renders += 1);
  showPickers(change);
  byId("charts").hidden = !series;
  if (!series) return;
  const wanted = shownSeries();
  const baseline = DATA.series.find(({ name, track }) => name === series.baseline && track === series.track);
  await loadSeries([...wanted.slice(0, MOST_OVERLAYS), baseline].filter(Boolean));
  if (number !== renders) return;
  shown = wanted.slice(0, MOST_OVERLAYS);

  const index = selectedIndex();
  const labels = HISTORY.conditions[series.records[series.newest].condition].labels;
  byId("history-labels").replaceChildren(...labelElements(labels));
  byId("direction").textContent = series.direction;
  byId("older").ariaDisabled = index === 0;
  byId("newer").ariaDisabled = index === series.records.length - 1;
  showHistory(index, wanted.length - shown.length);
  listenToHistory();
  showPoint(series, index);
  const step = series.marks.find((mark) => mark.after === index && mark.verdict);
  showScaling(series, view.head ?? hashOfPoint(series, index), view.base ?? (step ? hashOfPoint(series, step.before) : ""));
  byId("baseline").hidden = !series.speedups.length;
  if (series.speedups.length) {
    const [own, other] = legendNames([series, baseline]);
    byId("baseline-note").replaceChildren(`${own} against ${other}. Above 1× it is the faster; the band is the 99% interval.`, ...labelElements(labels));
    drawSpeedup(byId("speedup"), series, baseline);
  }
}

function change(changes) {
  Object.assign(view, changes);
  if (view.series) {
    byId("unknown").hidden = true;
    writeUrl();
  }
  return render();
}

function resetZoom() {
  change({ zoom: null, heights: null });
}

function moveTo(series, index) {
  if (!series.records[index]) return;
  // A click on an overlay puts that one in focus, and the other must then stay.
  const isSwap = series !== view.series && view.kept.includes(series);
  change({ series, at: hashOfPoint(series, index), kept: isSwap ? [...new Set([...view.kept, view.series])] : view.kept });
}

/** The zoom is kept as two commits and two values. */
function zoomed(event) {
  const node = byId("history");
  const moved = (axis) => Object.keys(event).some((key) => key.startsWith(`${axis}.range`));
  if (!moved("xaxis") && !moved("yaxis")) return;
  const { xaxis, yaxis } = node.layout;
  const last = HISTORY.tracks[view.series.track].commits.length - 1;
  const places = [Math.ceil(xaxis.range[0]), Math.floor(xaxis.range[1])].map((place) => Math.min(Math.max(place, 0), last));
  change({
    ...(moved("xaxis") && { zoom: places.map((place) => commitAt(view.series.track, place).hash) }),
    ...(moved("yaxis") && { heights: yaxis.range.map((y) => (yaxis.type === "log" ? 10 ** y : y) * node.scale) }),
  });
}

function listenToHistory() {
  const node = byId("history");
  if (node.isHeard) return;
  node.isHeard = true;
  node.on("plotly_click", ({ points: [{ customdata: [number, index] }] }) => moveTo(shown[number], index));
  node.on("plotly_doubleclick", resetZoom);
  node.on("plotly_relayout", zoomed);
}

buildPickers(change);
byId("older").addEventListener("click", () => moveTo(view.series, selectedIndex() - 1));
byId("newer").addEventListener("click", () => moveTo(view.series, selectedIndex() + 1));
byId("keep").addEventListener("click", () => change({ kept: [...new Set([...view.kept, view.series])] }));
byId("log").addEventListener("change", ({ target }) => change({ isLog: target.checked, heights: null }));
for (const id of ["head", "base"]) byId(id).addEventListener("change", ({ target }) => change({ [id]: target.value }));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", render);

readUrl().then((lacks) => {
  Object.assign(byId("unknown"), { hidden: !lacks.length, textContent: lacks.join(" ") });
  return render();
});
