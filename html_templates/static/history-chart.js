// The history of one case, or of several. The marks come from the data; none is worked out here.
"use strict";

const MOST_MARKERS = 150;
const MOST_LABELS = 10;
const MARK_STYLES = [
  { name: "regression", tone: "bad", symbol: "triangle-up", takes: (mark) => mark.verdict === "slower" },
  { name: "improvement", tone: "good", symbol: "triangle-down", takes: (mark) => mark.verdict === "faster" },
  { name: "unproven", tone: "unsure", symbol: "diamond-open", takes: (mark) => mark.state === "unproven" },
];

function describePoint(series, index, name) {
  const { place, value, low, high, condition } = series.records[index];
  const { status, why, labels, setup } = HISTORY.conditions[condition];
  const commit = commitAt(series.track, place);
  const format = (number) => formatValue(number, series.unit);
  return hoverText(
    name, status === "ok" ? format(value) : `${status}: ${why.split("\n")[0]}`, formatRange(low, high, format),
    `${commit.short} ${commit.subject}`, commit.day, setup.card && `GPU ${setup.card.slice(0, 12)}`, ...labels,
    ...series.marks.filter((mark) => mark.after === index).map((mark) => mark.text));
}

/** The points at which the GPU is another than before. */
function cardChanges(series) {
  const changes = [];
  let previous;
  series.records.forEach(({ condition, aside, value }, index) => {
    const { card } = HISTORY.conditions[condition].setup;
    if (!card || aside || Number.isNaN(value)) return;
    if (previous && card !== previous.card) changes.push({ before: previous.index, after: index, text: "another GPU" });
    previous = { card, index };
  });
  return changes;
}

function dividers(series, breaks) {
  const cards = cardChanges(series).filter(({ after }) => !breaks.some((mark) => mark.after === after));
  const drawn = cards.length > MOST_LABELS ? breaks : [...breaks, ...cards];
  const x = ({ before, after }) => (series.records[before].place + series.records[after].place) / 2;
  const middle = (series.records[0].place + series.records.at(-1).place) / 2;
  return {
    note: cards.length > MOST_LABELS ? `The GPU changes ${cards.length} times; hover over a point to see which.` : "",
    shapes: drawn.map((mark) => ({
      type: "line", yref: "paper", x0: x(mark), x1: x(mark), y0: 0, y1: 1,
      line: { color: colour("muted"), width: 1, dash: mark.kind ? "dash" : "dot" },
    })),
    annotations: drawn.slice(-MOST_LABELS).map((mark, number) => ({
      x: x(mark), yref: "paper", y: 1, yshift: -15 * (number % 3), text: plain(mark.text, 44), showarrow: false,
      xanchor: x(mark) > middle ? "right" : "left", yanchor: "top", font: { size: 11 },
    })),
  };
}

function valueRange(records, isLog) {
  const measured = records.filter(({ value }) => (isLog ? value > 0 : !Number.isNaN(value)));
  if (!measured.length) return isLog ? [1, 10] : [0, 1];
  const [least, most] = extremes(measured.map(({ value }) => value));
  if (isLog) return [least / (most / least) ** 0.1 / 1.05, most * (most / least) ** 0.2 * 1.05];
  // A flat history stays flat, and one wild interval does not flatten the rest.
  const span = Math.max(most - least, Math.abs(most) * 0.08) || 1;
  const [low, high] = extremes(measured.flatMap(({ low, value, high }) => (low <= high ? [low, high] : [value])));
  const bottom = Math.max(Math.min(low, least), least - 2 * span) - 0.25 * span;
  return [least > 0 ? Math.max(bottom, 0) : bottom, Math.min(Math.max(high, most), most + 2 * span) + 0.45 * span];
}

function lineKey({ name, track }) {
  return `${name} on ${HISTORY.tracks[track].key}`;
}

/** A line keeps its colour for as long as it is in the chart, whichever is in focus. */
function lineNumbers(node, shown) {
  const numbers = new Map([...(node.numbers ?? [])].filter(([series]) => shown.includes(series)));
  for (const series of DATA.series.filter((one) => shown.includes(one) && !numbers.has(one))) {
    const taken = new Set(numbers.values());
    numbers.set(series, [...shown.keys()].find((number) => !taken.has(number)));
  }
  return (node.numbers = numbers);
}

/** A record's place on the chart of the series in focus. One of another branch may have none. */
function placer(focus) {
  const places = new Map(HISTORY.tracks[focus.track].commits.map((commit, place) => [commit, place]));
  return (one, index) => places.get(HISTORY.tracks[one.track].commits[one.records[index].place]);
}

/** The records between two places, or all of them. */
function recordsIn(some, zoom, xOf) {
  return some.flatMap((one) => one.records.filter((_, index) => !zoom || (xOf(one, index) >= zoom[0] && xOf(one, index) <= zoom[1])));
}

/** The traces of one series. `xOf` gives a record's place on the chart, if it has one. */
function seriesTraces(series, number, name, { focus, visible, xOf, height, scale }) {
  const { records, marks } = series;
  const tint = seriesColour(number);
  const where = (holds) => [...records.keys()].filter((index) => xOf(series, index) !== undefined && holds(records[index], index));
  const withStatus = (...statuses) => where(({ condition }) => statuses.includes(HISTORY.conditions[condition].status));
  const dots = (indices, more) => ({
    x: indices.map((index) => xOf(series, index)), y: indices.map((index) => height(records[index])),
    customdata: indices.map((index) => [DATA.series.indexOf(series), index]),
    text: indices.map((index) => describePoint(series, index, name)), hoverinfo: "text", mode: "markers", ...more,
  });

  const edges = [0, ...marks.filter((mark) => mark.state === "break").map((mark) => mark.after), records.length];
  const traces = edges.slice(1).flatMap((stop, era) => {
    const indices = where(({ value, aside }, index) => index >= edges[era] && index < stop && !aside && !Number.isNaN(value));
    const bounds = indices.map((index) => [xOf(series, index), records[index].low / scale, records[index].high / scale]);
    // A lone point would leave its band without a width.
    const isLone = (at) => ![at - 1, at + 1].some((other) => Number.isFinite(bounds[other]?.[1]));
    const rows = bounds.flatMap(([x, ...ends], at) => (isLone(at) ? [-0.1, 0.1] : [0]).map((shift) => [x + shift, ...ends]));
    const isSparse = records.length <= MOST_MARKERS || indices.length === 1;
    const group = { legendgroup: lineKey(series), legendrank: number };
    return [band(rows, tint, group), dots(indices, {
      ...group, ...(name && { name }), showlegend: Boolean(name),
      mode: isSparse ? "lines+markers" : "lines", marker: { size: 6, symbol: SYMBOLS[number % 2] },
      line: { color: tint, width: isSparse ? 2 : 1, dash: DASHES[Math.floor(number / 7) % DASHES.length], shape: series.isExact ? "hv" : "linear" },
    })];
  });
  const marked = (takes) => where((_, index) => marks.some((mark) => mark.after === index && takes(mark)));
  const kinds = [
    ["off the branch", where(({ aside, value }) => aside && !Number.isNaN(value)), "muted", "circle-open", 8],
    ["failed or invalid", withStatus("failed", "invalid"), "bad", "x", 9],
    ["skipped", withStatus("skipped"), "muted", "square-open", 7],
    ...MARK_STYLES.map(({ name, tone, symbol, takes }) => [name, marked(takes), tone, symbol, series === focus ? 14 : 10]),
  ];
  for (const [kind, indices, tone, symbol, size] of kinds.filter(([, indices]) => indices.length && visible.includes(series))) {
    traces.push(dots(indices, { name: kind, legendgroup: kind, showlegend: true, legendrank: 2000, marker: { color: colour(tone), symbol, size } }));
  }
  return traces;
}

/** The first of `shown` is the one in focus. Gives a note on what could not be drawn. */
function drawHistory(node, shown, names, { index: selected, zoom, heights, isLog }, handlers) {
  const [series] = shown;
  const { records, marks, unit } = series;
  const xOf = placer(series);
  const visible = shown.filter((one) => shown.length === 1 || !view.hidden.has(lineKey(one)));
  const [bottom, top] = valueRange(recordsIn(visible, zoom, xOf), isLog);
  const [scale, symbol] = scaleOf((bottom + top) / 2, unit);
  const floor = isLog ? bottom * (top / bottom) ** 0.03 : bottom + 0.03 * (top - bottom);
  const height = ({ value }) => (Number.isNaN(value) ? floor : value) / scale;
  const onAxis = (y) => (isLog ? Math.log10(y) : y);
  const context = { focus: series, visible, xOf, height, scale };
  const traces = [...lineNumbers(node, shown)].flatMap(([one, number]) => seriesTraces(one, number, names[shown.indexOf(one)], context));
  traces.push({
    x: [records[selected].place], y: [height(records[selected])], mode: "markers", visible: visible.includes(series), hoverinfo: "skip",
    marker: { symbol: "circle-open", size: 24, color: colour("text"), line: { width: 1.5 } },
  });

  const { shapes, annotations, note } = dividers(series, marks.filter((mark) => mark.state === "break"));
  for (const { tone, takes } of MARK_STYLES.filter(({ name }) => visible.includes(series) && !view.hidden.has(name))) {
    for (const mark of marks.filter(takes)) {
      const [x0, x1] = [records[mark.before].place, records[mark.after].place];
      if (mark.kind === "drift") {
        shapes.push({ type: "rect", yref: "paper", x0, x1, y0: 0, y1: 1, fillcolor: `${colour(tone)}14`, line: { width: 0 } });
      }
      if (mark.short && (marks.length <= MOST_LABELS || mark.after === selected)) {
        const text = mark.kind === "drift" ? `${mark.short} drift` : mark.short;
        annotations.push({ x: x1, y: onAxis(height(records[mark.after])), yshift: 23, text: `<b>${text}</b>`, showarrow: false, font: { color: colour(tone) } });
      }
    }
  }
  const [first, last] = extremes(shown.flatMap((one) => one.records.map((_, index) => xOf(one, index) ?? records[0].place)));
  const margin = Math.max((last - first) * 0.04, 0.5);
  const range = zoom ? [zoom[0] - 0.5, zoom[1] + 0.5] : [first - margin, last + margin];
  const [least, most] = heights ?? [bottom, top];
  node.scale = scale;
  draw(node, traces, {
    shapes, annotations,
    xaxis: { ...commitAxis(node, series.track, ...(zoom ?? [first, last])), range },
    yaxis: {
      title: { text: plain(symbol) }, type: "linear", range: [least, most].map((y) => onAxis(y / scale)),
      ...(isLog && logTicks(least, most, scale, (value) => formatValue(value, unit))),
    },
  }, handlers);
  return note;
}
