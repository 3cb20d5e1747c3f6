// A benchmark's results against its size axis, at one commit or at any two.
"use strict";

const RATES = [["GB/s", 1e9, "bytesMoved"], ["TFLOP/s", 1e12, "flops"]];

function formatSize(size) {
  const power = Math.log2(size);
  return Number.isInteger(power) && power >= 10 ? `2<sup>${power}</sup>` : size.toLocaleString("en-US", { maximumSignificantDigits: 15 });
}

/** Each case's value at a commit, with the 20% and 80% points of its samples, or else of its rounds. */
async function readingsAt(cases, hash, isBase) {
  const measured = cases.map((series) => [series, series.records[indexAt(series, hash)]]).filter(([, point]) => point && !Number.isNaN(point.value));
  return Promise.all(measured.map(async ([series, point]) => {
    const samples = (await loadExcerpt(series, point)).samples.flat();
    const sorted = Float64Array.from(samples.length ? samples : point.rounds).sort();
    return {
      hash, isBase, size: Number(series.params[DATA.sizeAxis]), condition: HISTORY.conditions[point.condition],
      line: DATA.paramNames.flatMap((name, axis) => (axis === DATA.sizeAxis || AXES[axis].values.length < 2 ? [] : `${name}=${series.params[axis]}`)).join(", "),
      levels: [point.value, quantile(sorted, 0.2), quantile(sorted, 0.8)],
    };
  }));
}

/** One for each rate that the cases state, and one of the values of those that state none. */
function chartsOf(readings, unit) {
  const rates = RATES.map(([rateUnit, scale, work]) => ({
    unit: rateUnit,
    limit: work === "bytesMoved" && readings[0].condition.peakBytesPerS / scale,
    readings: readings.filter(({ condition }) => condition[work]).map(({ levels: [value, low, high], ...reading }) =>
      ({ ...reading, levels: [value, high, low].map((seconds) => reading.condition[work] / scale / seconds) })),
  })).filter((chart) => chart.readings.length);
  const others = readings.filter(({ condition }) => !RATES.some(([, , work]) => condition[work]));
  return others.length ? [...rates, { unit, readings: others }] : rates;
}

function drawScaling(node, { unit, limit, readings }) {
  const axis = DATA.paramNames[DATA.sizeAxis];
  const [least, most] = extremes(readings.map(({ levels }) => levels[0]));
  const [scale, symbol] = scaleOf(most, unit);
  const format = (value) => formatValue(value, unit);
  const hasTwo = readings.some(({ isBase }) => isBase);
  const traces = [...new Set(readings.map(({ line }) => line))].flatMap((line, number) => [false, true].flatMap((isBase) => {
    const rows = readings.filter((one) => one.line === line && one.isBase === isBase).sort((a, b) => a.size - b.size);
    if (!rows.length) return [];
    const name = [line, hasTwo && rows[0].hash.slice(0, 8)].filter(Boolean).join(" at ");
    const legendgroup = `by size: ${name}`;
    return [band(rows.map(({ size, levels: [, low, high] }) => [size, low / scale, high / scale]), seriesColour(number), { legendgroup }), {
      name, legendgroup, showlegend: Boolean(name), mode: "lines+markers", hoverinfo: "text",
      x: rows.map(({ size }) => size), y: rows.map(({ levels }) => levels[0] / scale),
      line: { color: seriesColour(number), width: 2, dash: isBase ? "dot" : "solid" },
      marker: { symbol: SYMBOLS[number % SYMBOLS.length] + (isBase ? "-open" : ""), size: 7 },
      text: rows.map(({ size, condition, levels: [value, low, high] }) => hoverText(
        name, `${axis} ${size.toLocaleString("en-US")}: ${format(value)}`,
        low <= high && `20-80%: ${formatRange(low, high, format)}`, ...condition.labels)),
    }];
  }));
  const sizes = [...new Set(readings.map(({ size }) => size))].sort((a, b) => a - b);
  const stride = Math.ceil(sizes.length / Math.max(node.clientWidth / 55, 2));
  const tickvals = sizes.filter((_, index) => index % stride === 0);
  const spansDecades = !RATES.some(([rateUnit]) => rateUnit === unit) && least > 0 && most > 30 * least;
  return draw(node, traces, {
    xaxis: { type: "log", title: { text: plain(axis) }, tickvals, ticktext: tickvals.map(formatSize) },
    yaxis: { title: { text: plain(symbol) }, rangemode: "tozero", ...(spansDecades && logTicks(least / 2, most * 2, scale, format)) },
    ...(limit ? level(limit, `the GPU’s rated peak: ${format(limit)}`) : {}),
  });
}

/** `head` and `base` are hashes, and `base` may be empty. */
async function showScaling(focus, head, base) {
  const holder = byId("scaling-charts");
  const wanted = [focus.track, focus.cost, head, base, colour("text"), ...view.hidden].join();
  byId("scaling").hidden = DATA.sizeAxis === null;
  if (DATA.sizeAxis === null || holder.wanted === wanted) return;
  holder.wanted = wanted;
  const cases = DATA.series.filter(({ track, cost, params }) =>
    track === focus.track && cost === focus.cost && params.length === DATA.paramNames.length);
  await loadSeries(cases);
  const readings = [...(await readingsAt(cases, head, false)), ...(await readingsAt(cases, base, true))];
  if (holder.wanted !== wanted) return;

  const places = [...new Set(cases.flatMap(({ records }) => records.map(({ place }) => place)))].sort((a, b) => b - a);
  const options = () => places.map((place) => commitAt(focus.track, place)).map(({ hash, short, day, subject }) => new Option(`${short} ${day} ${subject}`, hash));
  byId("head").replaceChildren(...options());
  byId("base").replaceChildren(new Option("No other commit", ""), ...options());
  [byId("head").value, byId("base").value] = [head, base];
  holder.querySelectorAll(".chart").forEach((node) => Plotly.purge(node));
  holder.replaceChildren(readings.length ? "" : element("p", { className: "hint" }, "No case has a value there."));
  for (const chart of readings.length ? chartsOf(readings, focus.unit) : []) {
    const title = `${focus.cost || (chart.unit === "seconds" ? "Time" : chart.unit)} against ${DATA.paramNames[DATA.sizeAxis]}`;
    const node = element("div", { className: "chart tall", role: "img", ariaLabel: title });
    const hasBands = chart.readings.some(({ levels: [, low, high] }) => low <= high);
    holder.append(element("h2", {}, title, ...labelElements(chart.readings.flatMap(({ condition }) => condition.labels))),
      element("p", { className: "hint" }, hasBands ? "Each band spans 20% to 80% of the readings." : ""), node);
    drawScaling(node, chart);
  }
}
