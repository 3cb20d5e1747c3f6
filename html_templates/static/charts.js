// The look that every chart shares, and the chart against the baseline.
"use strict";

const SYMBOLS = ["circle", "square", "diamond", "triangle-up", "cross", "star"];
const DASHES = ["solid", "dash", "dot", "dashdot"];
const SIGNS = { circle: "●", square: "■", diamond: "◆", "triangle-up": "▲", "triangle-down": "▼", cross: "✚", star: "★", x: "✕", "circle-open": "○", "square-open": "□", "diamond-open": "◇", "triangle-up-open": "△", "cross-open": "✛", "star-open": "☆" };
const STROKES = { solid: "━", dash: "╍", dot: "┅", dashdot: "╸·" };
const DOUBLE_CLICK_MS = 400;
const LEAST_SWEEP_PX = 20;

function colour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

function seriesColour(number) {
  const colours = colour("series").split(/,\s*/);
  return colours[number % colours.length];
}

/** Plotly reads tags in its texts, so whatever a user wrote goes through here. */
function plain(text, longest = 90) {
  const cut = text.length > longest ? `${text.slice(0, longest - 1)}…` : text;
  return cut.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

function hoverText(...lines) {
  return lines.filter(Boolean).map((line) => plain(line)).join("<br>");
}

/** It stands below the chart, so that no number of lines takes room from the plot. */
function drawLegend(node, entries) {
  if (!node.legend) node.after((node.legend = element("div", { className: "legend", role: "group", ariaLabel: "Lines to show" })));
  const focused = [...node.legend.children].indexOf(document.activeElement);
  node.legend.replaceChildren(...entries.map(({ name, legendgroup, mode, line, marker, sign, fillcolor }) => {
    const button = element("button", { type: "button", ariaPressed: String(!view.hidden.has(legendgroup)), onclick() {
      if (!view.hidden.delete(legendgroup)) view.hidden.add(legendgroup);
      change({});
    } }, name);
    const stroke = mode.includes("lines") ? STROKES[line.dash ?? "solid"] : "";
    button.dataset.sign = fillcolor ? "█" : stroke + (mode.includes("markers") ? SIGNS[sign ?? marker.symbol] : "");
    button.style.setProperty("--tint", fillcolor ?? marker.color ?? line.color);
    return button;
  }));
  node.legend.children[focused]?.focus({ preventScroll: true });
}

/** A finger that moves sideways zooms. Plotly's own dragging would stop the page from scrolling. */
function zoomByFinger(node) {
  const sweep = element("div", { className: "sweep" });
  let start = null;
  const ends = ({ clientX }) => [start, clientX].sort((a, b) => a - b);
  node.addEventListener("pointerdown", (event) => {
    const isOurs = event.pointerType === "touch" && event.isPrimary && !node.layout.dragmode && event.target.closest(".draglayer");
    start = isOurs ? event.clientX : null;
    node.wasDragged = false;
  });
  node.addEventListener("pointermove", (event) => {
    if (start === null) return;
    const [left, right] = ends(event);
    Object.assign(sweep.style, { left: `${left - node.getBoundingClientRect().left}px`, width: `${right - left}px` });
    node.append(sweep);
  });
  node.addEventListener("pointercancel", () => {
    sweep.remove();
    node.wasDragged = true;
  });
  node.addEventListener("pointerup", (event) => {
    sweep.remove();
    if (start === null || Math.abs(event.clientX - start) < LEAST_SWEEP_PX) return;
    node.wasDragged = true;
    const { left, width } = node.querySelector(".nsewdrag").getBoundingClientRect();
    const [from, to] = node.layout.xaxis.range;
    Plotly.relayout(node, { "xaxis.range": ends(event).map((x) => from + ((x - left) / width) * (to - from)) });
  });
}

/** A trace with `showlegend` gets an entry, which hides its `legendgroup`. */
function draw(node, traces, { xaxis, yaxis, ...layout }, { onReset, onZoom } = {}) {
  if (!node.legend) zoomByFinger(node);
  const named = traces.filter(({ showlegend, x }) => showlegend && x.length);
  const entries = [...new Map(named.map((trace) => [trace.legendgroup, trace])).values()].sort((a, b) => (a.legendrank ?? 0) - (b.legendrank ?? 0));
  drawLegend(node, entries);
  const hidden = new Set(entries.map(({ legendgroup }) => legendgroup).filter((group) => view.hidden.has(group)));
  const zooms = !onZoom ? [] : [
    { name: "Zoom in", icon: Plotly.Icons.zoom_plus, click: () => onZoom(0.5) },
    { name: "Zoom out", icon: Plotly.Icons.zoom_minus, click: () => onZoom(2) },
  ];
  // Plotly's own reset goes back to the ranges of whatever the node showed first.
  const reset = { name: "Reset axes", icon: Plotly.Icons.home, click: onReset ?? (() => Plotly.relayout(node, { "xaxis.autorange": true, "yaxis.autorange": true })) };
  const axis = { gridcolor: colour("line"), zeroline: false, automargin: true, ticks: "outside", ticklen: 6, tickcolor: "rgba(0,0,0,0)" };
  const isTouch = matchMedia("(pointer: coarse)").matches;
  return Plotly.react(node, traces.map((trace) => ({ ...trace, visible: trace.visible !== false && !hidden.has(trace.legendgroup) })), {
    margin: { l: 8, r: 8, t: 26, b: 8 },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    font: { family: colour("sans"), size: 12, color: colour("muted") },
    hovermode: "closest",
    hoverlabel: { bgcolor: colour("card"), bordercolor: colour("muted"), align: "left", font: { color: colour("text") } },
    showlegend: false,
    modebar: { bgcolor: "rgba(0,0,0,0)", color: colour("muted"), activecolor: colour("text") },
    dragmode: isTouch ? false : "zoom", // a finger must still scroll the page
    xaxis: { ...axis, ...xaxis },
    yaxis: { ...axis, ...yaxis },
    ...layout,
  }, {
    responsive: true,
    displaylogo: false,
    showTips: false,
    modeBarButtons: [["zoom2d", "pan2d", ...zooms, reset]],
    doubleClickDelay: DOUBLE_CLICK_MS,
    doubleClick: onReset ? false : "autosize",
  });
}

/** Rows of x, low and high. One without bounds breaks the band. */
function band(rows, tint, more = {}) {
  const stretches = [[]];
  for (const row of rows) {
    if (row[1] <= row[2]) stretches.at(-1).push(row);
    else stretches.push([]);
  }
  const around = (some) => [...some.map(([x, low]) => [x, low]), ...some.map(([x, , high]) => [x, high]).reverse()];
  const outline = stretches.filter((some) => some.length).flatMap((some) => [[null, null], ...around(some)]).slice(1);
  return {
    x: outline.map(([x]) => x), y: outline.map(([, y]) => y), meta: "band",
    mode: "lines", fill: "toself", fillcolor: `${tint}30`, line: { width: 0 },
    hoverinfo: "skip", showlegend: false, ...more,
  };
}

function level(y, text) {
  return {
    shapes: [{ type: "line", xref: "paper", x0: 0, x1: 1, y0: y, y1: y, line: { color: colour("muted"), dash: "dash", width: 1 } }],
    annotations: [{ xref: "paper", x: 0, y, text, showarrow: false, xanchor: "left", yanchor: "bottom" }],
  };
}

/** An axis of places on a track, named by commit. */
function commitAxis(node, track, first, last) {
  const count = HISTORY.tracks[track].commits.length;
  const [from, to] = [Math.max(Math.ceil(first), 0), Math.min(Math.floor(last), count - 1)];
  const stride = Math.max(Math.ceil((to - from + 1) / Math.max(node.clientWidth / 120, 2)), 1);
  const tickvals = [];
  for (let place = to; place >= from; place -= stride) tickvals.unshift(place);
  const commits = tickvals.map((place) => commitAt(track, place));
  return { tickvals, ticktext: commits.map(({ short, day }) => `${short}<br>${day}`), tickangle: 0, showgrid: false };
}

/** A finger's tap is followed by a mouse's events, which Plotly would take for a second click. */
document.addEventListener("touchend", (event) => {
  if (event.cancelable && event.target.closest(".draglayer")) event.preventDefault();
}, { capture: true, passive: false });

/** Plotly labels the ticks between powers of ten with one digit, so these are written out. */
function logTicks(least, most, scale, format) {
  const decades = Math.log10(most / least);
  const factors = decades > 3.5 ? [1] : decades > 1 ? [1, 2, 5] : [1, 1.5, 2, 3, 4, 5, 7];
  const tickvals = [];
  for (let power = Math.floor(Math.log10(least / scale)); 10 ** power <= most / scale; power += Math.ceil(decades / 9 || 1)) {
    tickvals.push(...factors.map((factor) => Number(`${factor}e${power}`)));
  }
  const shown = tickvals.filter((tick) => tick * scale >= least && tick * scale <= most);
  if (shown.length < 2) return { type: "log", tickformat: ".4~g" };
  return { type: "log", title: { text: "" }, tickvals: shown, ticktext: shown.map((tick) => plain(format(tick * scale).replace(/\.0+\b|(\.\d*[1-9])0+\b/, "$1"))) };
}

function extremes(numbers) {
  return [numbers.reduce((a, b) => Math.min(a, b), Infinity), numbers.reduce((a, b) => Math.max(a, b), -Infinity)];
}

function quantile(sorted, share) {
  const place = share * (sorted.length - 1);
  return sorted[Math.floor(place)] + (place % 1) * (sorted[Math.ceil(place)] - sorted[Math.floor(place)]);
}

function drawSpeedup(node, series, baseline) {
  const rows = series.speedups;
  const format = (ratio) => `${ratio.toPrecision(3)}×`;
  const labelsAt = new Map(series.records.map(({ place, condition }) => [place, HISTORY.conditions[condition].labels]));
  const line = {
    x: rows.map(([place]) => place), y: rows.map(([, speedup]) => speedup), mode: "lines+markers",
    line: { color: seriesColour(2), width: 2 }, marker: { size: 5 }, hoverinfo: "text", showlegend: false,
    text: rows.map(([place, speedup, low, high]) => {
      const commit = commitAt(series.track, place);
      return hoverText(`${format(speedup)} the baseline’s speed`, formatRange(low, high, format),
        `${commit.short} ${commit.subject}`, ...labelsAt.get(place));
    }),
  };
  const steps = [[series, "the case moved", "diamond"], [baseline, "the baseline moved", "square-open"]].map(([one, name, symbol]) => {
    const texts = new Map(one.marks.filter((mark) => mark.verdict).map((mark) => [one.records[mark.after].place, mark.text]));
    const marked = rows.filter(([place]) => texts.has(place));
    return {
      name, legendgroup: name, showlegend: true, x: marked.map(([place]) => place), y: marked.map(([, speedup]) => speedup), mode: "markers",
      marker: { symbol, size: 12, color: colour("text") }, hoverinfo: "text", text: marked.map(([place]) => hoverText(name, texts.get(place))),
    };
  });
  return draw(node, [band(rows.map(([place, , low, high]) => [place, low, high]), seriesColour(2)), line, ...steps], {
    xaxis: commitAxis(node, series.track, rows[0][0], rows.at(-1)[0]),
    yaxis: { ticksuffix: "×" },
    ...level(1, "as fast as the baseline"),
  });
}
