// What a benchmark's page shows, and the URL that holds it. That has only names and hashes, which
// more machines and commits leave as they are.
"use strict";

const view = {
  series: null, // the one in focus; null where the URL names none that exists
  at: null, // a hash, as are `head` and `base`, the size chart's two commits
  head: null,
  base: null,
  spread: new Set(), // the pickers whose every value is overlaid
  kept: [], // further series to overlay
  hidden: new Set(), // the legend entries that are switched off
  zoom: null, // two hashes
  heights: null,
  isLog: null, // null leaves it to the values
};

/** With no machine named, it is the one that measured last. A link to a commit may be from when the first was the only one. */
function findSeries(name, on, isOfACommit) {
  const since = ({ track }) => HISTORY.tracks[track].since;
  return DATA.series
    .filter((series) => (name === null ? !series.cost : series.name === name) && (!on || HISTORY.tracks[series.track].aliases.includes(on)))
    .sort((a, b) => (isOfACommit ? 0 : b.lastMeasured - a.lastMeasured) || since(a)[0] - since(b)[0] || since(a)[1] - since(b)[1])[0];
}

function fullHash(prefix) {
  const found = HISTORY.commits.filter(([hash]) => prefix && hash.startsWith(prefix.toLowerCase()));
  return found.length === 1 ? found[0][0] : null;
}

/** Gives a sentence for each thing that the URL names and the report lacks. */
async function readUrl() {
  const asked = new URLSearchParams(location.search);
  const lacks = [];
  const find = (name, on) => {
    const series = findSeries(name, on, asked.has("at"));
    if (!series) lacks.push(findSeries(name) ? `This report has no results of ${name ?? "this benchmark"} from ${on}.` : `This report has no case named ${name}.`);
    return series;
  };
  const hashOf = (prefix) => {
    if (prefix && !fullHash(prefix)) lacks.push(`${prefix} is not the hash of one measured commit.`);
    return fullHash(prefix);
  };
  const pair = (key) => asked.get(key)?.split("..").slice(0, 2);
  const [zoom, heights] = [pair("zoom")?.map(hashOf), pair("y")?.map(Number)];
  Object.assign(view, {
    series: find(asked.get("case"), asked.get("on")),
    kept: asked.getAll("with").map((name, number) => find(name, asked.getAll("with_on")[number])).filter(Boolean),
    spread: new Set(asked.getAll("all")),
    hidden: new Set(asked.getAll("hide")),
    at: hashOf(asked.get("at")),
    head: hashOf(asked.get("head")),
    base: asked.get("base") === "none" ? "" : hashOf(asked.get("base")),
    zoom: zoom?.[0] && zoom[1] ? zoom : null,
    heights: heights?.[0] < heights?.[1] ? heights : null,
    isLog: asked.has("log") ? asked.get("log") === "1" : null,
  });
  if (view.series && view.at) {
    await loadSeries([view.series]);
    if (indexAt(view.series, view.at) < 0) lacks.push(`This case has no result at ${view.at.slice(0, 8)}, so its newest is shown.`);
  }
  return lacks;
}

function writeUrl() {
  const short = (hash) => hash?.slice(0, 12);
  const keyOf = ({ track }) => HISTORY.tracks[track].key;
  const entries = [
    ["case", view.series.name], ["on", keyOf(view.series)], ["at", short(view.at)],
    ...[...view.spread].map((name) => ["all", name]),
    ...view.kept.flatMap((series) => [["with", series.name], ["with_on", keyOf(series)]]),
    ...[...view.hidden].map((group) => ["hide", group]),
    ["zoom", view.zoom?.map(short).join("..")], ["y", view.heights?.map((y) => y.toPrecision(5)).join("..")],
    ["log", view.isLog === null ? "" : String(Number(view.isLog))],
    ["head", short(view.head)], ["base", view.base === "" ? "none" : short(view.base)],
  ];
  const url = new URL(location);
  url.search = new URLSearchParams(entries.filter(([, value]) => value));
  history.replaceState(null, "", url);
}
