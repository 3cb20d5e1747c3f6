// What is behind one point: its facts, rounds, samples and record. At a step, those before it too.
"use strict";

function markElements(mark) {
  const { nextStep } = mark;
  return element("div", { className: mark.verdict ?? "" },
    element("p", {}, element("span", { className: "word" }, mark.text)),
    mark.isOfLevels && mark.verdict ? element("p", { className: "hint" }, "These are levels over several commits.") : "",
    ...mark.causes.map((text) => element("p", { className: "cause" }, text)),
    nextStep ? element("div", { className: "next" }, element("small", {}, nextStep.purpose),
      element("code", {}, nextStep.text), element("button", { type: "button" }, "Copy")) : "");
}

function factsOf(series, index) {
  const { place, value, low, high, condition, aside } = series.records[index];
  const { status, why, labels, setup } = HISTORY.conditions[condition];
  const commit = commitAt(series.track, place);
  const interval = formatRange(low, high, (number) => formatValue(number, series.unit));
  const sureness = interval ? `99% interval: ${interval}` : series.isExact ? "It is exact." : "No interval was stored.";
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

/** The sides stand next to each other, on one scale. */
function drawRounds(node, sides, unit) {
  const [scale, symbol] = scaleOf(sides.at(-1).point.value, unit);
  const ticks = { tickvals: [], ticktext: [] };
  let start = 0;
  const traces = sides.flatMap(({ point, samples, title }, number) => {
    const [first, count, isLast] = [start, point.rounds.length, number === sides.length - 1];
    const tint = isLast ? seriesColour(0) : seriesColour(1);
    const trace = (name, pairs, marker) => ({
      name, mode: "markers", marker, hoverinfo: "text", legendgroup: name, showlegend: isLast,
      x: pairs.map(([x]) => first + x), y: pairs.map(([, y]) => y / scale),
      text: pairs.map(([x, y]) => hoverText(title, `round ${Math.round(x)}, ${name}: ${formatValue(y, unit)}`)),
    });
    const inOrder = samples.flatMap((some, round) =>
      some.map((sample, taken) => [round + 0.7 + (0.6 * (taken + 0.5)) / some.length, sample]));
    start += count + 1;
    ticks.tickvals.push(first + (count + 1) / 2);
    ticks.ticktext.push(title);
    return [
      band([0.5, count + 0.5].map((x) => [first + x, point.low / scale, point.high / scale]), tint, { name: "99% interval", showlegend: isLast, legendgroup: "band" }),
      trace("sample", inOrder, { color: colour("muted"), size: 4, opacity: 0.55 }),
      trace("round’s value", [...point.rounds].map((value, round) => [round + 1, value]),
        { color: tint, symbol: "diamond", size: 11, line: { color: colour("card"), width: 1 } }),
    ];
  });
  return draw(node, traces, { showlegend: true, xaxis: { ...ticks, showgrid: false }, yaxis: { title: { text: plain(symbol) } } });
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
  if (withRounds.length) await drawRounds(node, withRounds, series.unit);
  byId("rounds-note").textContent = roundsNote(series, sides.at(-1));
}
