// What is behind one point: its facts, rounds, samples and record. At a step, those before it too.
"use strict";

const FENCE_IN_IQRS = 5;

function kernelTable(rows) {
  const row = (tag, cells) => element("tr", {}, ...cells.map((text) => element(tag, {}, text)));
  return element("table", { className: "kernels" },
    element("thead", {}, row("th", ["Kernel, in one profiled call", "Before", "After", "Change"])),
    element("tbody", {}, ...rows.map((cells) => row("td", cells))));
}

function markElements(mark) {
  const { nextStep } = mark;
  return element("div", { className: mark.verdict ?? "" },
    element("p", {}, element("span", { className: "word" }, mark.text)),
    mark.isOfLevels && mark.verdict ? element("p", { className: "hint" }, "These are averages over the commits on each side of the step.") : "",
    mark.limit ? element("p", { className: "hint" }, mark.limit) : "",
    ...mark.causes.map((text) => element("p", { className: "cause" }, text)),
    mark.kernels.length ? kernelTable(mark.kernels) : "",
    nextStep ? element("div", { className: "next" }, element("small", {}, nextStep.purpose),
      element("code", {}, nextStep.text), element("button", { type: "button" }, "Copy")) : "");
}

function factsOf(series, index) {
  const { place, value, low, high, condition, aside, roundCount } = series.records[index];
  const { status, why, labels, setup } = HISTORY.conditions[condition];
  const commit = commitAt(series.track, place);
  const interval = formatRange(low, high, (number) => formatValue(number, series.unit));
  const sureness = interval ? `99% interval: ${interval}` : series.isExact ? "It is exact."
    : roundCount ? "It has too few rounds for an interval." : "No interval was stored.";
  return [
    element("p", {}, element("span", { className: "reading" }, formatValue(value, series.unit) || status), ...labelElements(labels)),
    why ? element("pre", {}, why) : element("p", { className: "hint" }, sureness),
    element("p", {}, ...commitLinks(commit), ` ${commit.subject}`),
    element("p", { className: "hint" }, commit.day, aside ? ", off the first-parent line" : ""),
    ...series.marks.filter((mark) => mark.after === index).map(markElements),
    element("dl", { className: "setup" }, ...Object.entries(setup).map(([heading, text]) =>
      element("div", {}, element("dt", {}, heading), element("dd", {}, text)))),
  ];
}

/** The least and most of the readings that are near the bulk of their side. */
function usualRange(sides) {
  return extremes(sides.flatMap(({ point, samples }) => {
    const sorted = Float64Array.from([...point.rounds, ...samples.flat()]).sort();
    const [lower, upper] = [0.25, 0.75].map((share) => quantile(sorted, share));
    const reach = Math.max(FENCE_IN_IQRS * (upper - lower), 0.02 * Math.abs(upper));
    return extremes(sorted.filter((reading) => reading >= lower - reach && reading <= upper + reach));
  }));
}

/** The sides stand next to each other, on one scale. Gives the number of readings that are off it. */
async function drawRounds(node, sides, unit) {
  const [least, most] = usualRange(sides);
  const room = 0.08 * (most - least || Math.abs(most) || 1);
  const beyond = (y) => (y > most ? 1 : y < least ? -1 : 0);
  const height = (y) => [least - room, y, most + room][beyond(y) + 1];
  const [scale, symbol] = scaleOf(sides.at(-1).point.value, unit);
  const ticks = { tickvals: [], ticktext: [] };
  let start = 0;
  const traces = sides.flatMap(({ point, samples, title }, number) => {
    const [first, count, isLast] = [start, point.rounds.length, number === sides.length - 1];
    const tint = isLast ? seriesColour(0) : seriesColour(1);
    const trace = (name, pairs, marker) => ({
      name, mode: "markers", hoverinfo: "text", legendgroup: name, showlegend: isLast,
      marker: { ...marker, symbol: pairs.map(([, y]) => ["triangle-down", marker.symbol, "triangle-up"][beyond(y) + 1]) }, sign: marker.symbol,
      x: pairs.map(([x]) => first + x), y: pairs.map(([, y]) => height(y) / scale),
      text: pairs.map(([x, y]) => hoverText(title, `round ${Math.round(x)}, ${name}: ${formatValue(y, unit)}`)),
    });
    const inOrder = samples.flatMap((some, round) =>
      some.map((sample, taken) => [round + 0.7 + (0.6 * (taken + 0.5)) / some.length, sample]));
    start += count + 1;
    ticks.tickvals.push(first + (count + 1) / 2);
    ticks.ticktext.push(title);
    return [
      band([0.5, count + 0.5].map((x) => [first + x, point.low / scale, point.high / scale]), tint, { name: "99% interval", showlegend: isLast, legendgroup: "99% interval" }),
      trace("sample", inOrder, { color: colour("muted"), symbol: "circle", size: 4, opacity: 0.55 }),
      trace("round’s value", [...point.rounds].map((value, round) => [round + 1, value]),
        { color: tint, symbol: "diamond", size: 11, line: { color: colour("card"), width: 1 } }),
    ];
  });
  const range = [least - 2 * room, most + 2 * room].map((y) => y / scale);
  await draw(node, traces, { xaxis: { ...ticks, showgrid: false }, yaxis: { title: { text: plain(symbol) }, range } });
  return sides.flatMap(({ point, samples }) => [...point.rounds, ...samples.flat()]).filter(beyond).length;
}

function roundsNote(series, { point, samples }) {
  const [rounds, count] = [point.rounds.length, samples.flat().length];
  if (!rounds) return Number.isNaN(point.value) || series.isExact ? "" : "No rounds are stored with this result.";
  const ofSamples = count ? `${count} samples, in the order taken.` : "Their raw samples are not in this report.";
  return `${rounds} ${rounds === 1 ? "round" : "rounds, each from a process of its own"}. ${series.cost ? "" : ofSamples}`;
}

async function showPoint(series, index) {
  const node = byId("rounds");
  const step = series.marks.find((mark) => mark.after === index);
  byId("point-facts").replaceChildren(...factsOf(series, index));
  node.wanted = series.records[index];
  const sides = await Promise.all((step ? [step.before, index] : [index]).map(async (one) => {
    const point = series.records[one];
    const title = `${!step ? "at" : one === index ? "after:" : "before:"} ${commitAt(series.track, point.place).short}`;
    return { point, title, ...(await loadExcerpt(series, point)) };
  }));
  if (node.wanted !== series.records[index]) return;
  byId("records").replaceChildren(...sides.filter(({ record }) => record.length).map(({ record, title }) =>
    element("div", {}, element("h3", {}, `What one call does, ${title}`), element("pre", { tabIndex: 0 }, record.join("\n")))));
  const withRounds = sides.filter(({ point }) => point.rounds.length);
  node.hidden = !withRounds.length;
  const far = withRounds.length ? await drawRounds(node, withRounds, series.unit) : 0;
  const ofFar = far ? ` Triangles at the edge stand for readings off the scale: ${far}.` : "";
  byId("rounds-note").textContent = roundsNote(series, sides.at(-1)) + ofFar;
}
