// A benchmark's series: their points, and the samples and records behind them, loaded when needed.
"use strict";

const POINT = ["place", "aside", "condition", "value", "low", "high", "roundCount"];
const DATA = JSON.parse(byId("data").textContent);
const PARTS = []; // each script in data/parts/ adds one
const sampleFiles = new Map();
const awaitedSamples = new Map();

/** Gives each series its `records`, one for each point. */
function loadSeries(some) {
  return Promise.all(some.map((series) => (series.loaded ??= unpackSeries(series))));
}

async function unpackSeries(series) {
  const { key } = HISTORY.tracks[series.track];
  const parts = [...PARTS, DATA.lastPart].map((part) => part[key]?.[series.name]).filter(Boolean);
  const pieces = await Promise.all(parts.map(async ([points, packedRounds]) => {
    const [records, rounds] = await Promise.all([unpackRecords(points, POINT), unpack(packedRounds)]);
    let next = 0;
    return records.map((record) => ({ ...record, rounds: rounds.subarray(next, (next += record.roundCount)) }));
  }));
  series.records = pieces.flat();
}

/** Each script in data/samples/ calls this. */
function receiveSamples(name, cases) {
  awaitedSamples.get(name)(cases);
}

/** The samples of each round and the lines of the record. Both are empty where the report lacks them. */
async function loadExcerpt(series, { place }) {
  const name = `${commitAt(series.track, place).hash.slice(0, 12)}-${HISTORY.tracks[series.track].id}`;
  if (HISTORY.sampleFiles.includes(name) && !sampleFiles.has(name)) {
    sampleFiles.set(name, new Promise((resolve) => {
      awaitedSamples.set(name, resolve);
      document.head.append(element("script", { src: `../data/samples/${name}.js`, onerror: () => resolve(null) }));
    }));
  }
  const excerpt = (await sampleFiles.get(name))?.[series.owner];
  if (!excerpt || series.cost) return { samples: [], record: excerpt?.record ?? [] };
  const all = [...(await unpack(excerpt.samples))];
  return { samples: excerpt.counts.map((count) => all.splice(0, count)), record: excerpt.record };
}

function indexAt(series, hash) {
  return series.records.findIndex(({ place }) => commitAt(series.track, place).hash === hash);
}
