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

/** The zoom as two places on the line of the series in focus, if it has them. */
function zoomPlaces() {
  const hashes = HISTORY.tracks[view.series.track].commits.map((commit) => HISTORY.commits[commit][0]);
  const places = view.zoom?.map((hash) => hashes.indexOf(hash)).sort((a, b) => a - b);
  return places?.[0] >= 0 ? places : null;
}

/** Drops each commit that the series in focus lacks, and a zoom that would leave nothing to see. */
function fitView() {
  for (const key of ["at", "head", "base"]) {
    if (view[key] && (key === "at" ? indexAt(view.series, view.at) < 0 : !hasCommit(view.series.track, view[key]))) view[key] = null;
  }
  const zoom = zoomPlaces();
  const inView = zoom ? recordsIn(shown, zoom, placer(view.series)) : [];
  if (view.zoom && !inView.length) Object.assign(view, { zoom: null, heights: null });
}

function hasCommit(track, hash) {
  return DATA.series.some((series) => series.track === track && series.records && indexAt(series, hash) >= 0);
}

function showHistory(index, leftOut) {
  const { series } = view;
  const [least, most] = extremes(shown.flatMap(({ records }) => records.map(({ value }) => value).filter((value) => !Number.isNaN(value))));
  const isLog = least > 0 && (view.isLog ?? most > LOG_FROM_RATIO * least);
  Object.assign(byId("log"), { checked: isLog, disabled: !(least > 0) });
  const zoom = zoomPlaces();
  const heights = isLog && !(view.heights?.[0] > 0) ? null : view.heights;
  const note = drawHistory(byId("history"), shown, legendNames(shown), { index, zoom, heights, isLog }, { onReset: resetZoom, onZoom: zoomBy });
  byId("history-note").textContent = note + (leftOut ? ` ${leftOut} more overlays are left out.` : "");
}

async function render({ isNew } = {}) {
  const { series } = view;
  const number = (renders += 1);
  showPickers(change);
  byId("charts").hidden = !series;
  if (!series) return;
  const wanted = shownSeries();
  const baseline = DATA.series.find(({ name, track }) => name === series.baseline && track === series.track);
  await loadSeries([...wanted.slice(0, MOST_OVERLAYS), baseline, ...(view.head || view.base ? DATA.series.filter(({ track }) => track === series.track) : [])].filter(Boolean));
  if (number !== renders) return;
  shown = wanted.slice(0, MOST_OVERLAYS);
  fitView();
  if (isNew) writeUrl();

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
  if (changes.series && changes.series !== view.series) view.hidden.delete(lineKey(changes.series));
  Object.assign(view, changes);
  if (view.series) {
    byId("unknown").hidden = true;
    writeUrl();
  }
  return render({ isNew: true });
}

/** Around the selected point, and by points rather than commits, so that some stay in view. */
function zoomBy(factor) {
  const { series } = view;
  const inView = recordsIn([series], zoomPlaces(), placer(series));
  const count = Math.max(Math.ceil(inView.length * factor), 2);
  if (count >= series.records.length) return resetZoom();
  const selected = series.records[selectedIndex()];
  const middle = series.records.indexOf(inView.includes(selected) ? selected : inView[inView.length >> 1] ?? selected);
  const first = Math.min(Math.max(middle - (count >> 1), 0), series.records.length - count);
  change({ zoom: [first, first + count - 1].map((index) => hashOfPoint(series, index)), heights: null });
}

function resetZoom() {
  return change({ zoom: null, heights: null });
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
  // Plotly reports the first half of a double click as a click, so a click waits for a second.
  let [pending, isDouble] = [null, false];
  node.addEventListener("pointerdown", () => {
    clearTimeout(pending);
    isDouble = false;
  }, true);
  node.on("plotly_click", ({ points: [{ customdata: [number, index] }] }) => {
    if (!isDouble && !node.wasDragged) pending = setTimeout(() => moveTo(DATA.series[number], index), DOUBLE_CLICK_MS);
  });
  node.on("plotly_doubleclick", () => {
    clearTimeout(pending);
    isDouble = true;
    if (!node.wasDragged) resetZoom();
  });
  node.on("plotly_relayout", zoomed);
}

buildPickers(change);
byId("older").addEventListener("click", () => moveTo(view.series, selectedIndex() - 1));
byId("newer").addEventListener("click", () => moveTo(view.series, selectedIndex() + 1));
byId("keep").addEventListener("click", () => change({ kept: [...new Set([...view.kept, view.series])] }));
byId("log").addEventListener("change", ({ target }) => change({ isLog: target.checked, heights: null }));
for (const id of ["head", "base"]) byId(id).addEventListener("change", ({ target }) => change({ [id]: target.value }));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => render());

readUrl().then((lacks) => {
  Object.assign(byId("unknown"), { hidden: !lacks.length, textContent: lacks.join(" ") });
  return render();
});
