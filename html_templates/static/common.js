// Reading the data that Python wrote, and writing numbers and elements. No script decides a verdict.
"use strict";

const TIME_UNITS = [[1, "s"], [1e-3, "ms"], [1e-6, "µs"], [1e-9, "ns"]];
const BYTE_UNITS = [[2 ** 40, "TiB"], [2 ** 30, "GiB"], [2 ** 20, "MiB"], [2 ** 10, "KiB"], [1, "B"]];

function decodeBase64(text) {
  return Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
}

/** The reverse of `pack` in report/pages/formats.py. */
async function unpack(packed) {
  const stream = new Response(decodeBase64(packed.slice(1))).body.pipeThrough(new DecompressionStream("deflate"));
  const bySignificance = new Uint8Array(await new Response(stream).arrayBuffer());
  const width = Number(packed[0]);
  const count = bySignificance.length / width;
  const bytes = bySignificance.map((_, index) => bySignificance[(index % width) * count + Math.floor(index / width)]);
  return new (width === 8 ? Float64Array : Float32Array)(bytes.buffer);
}

/** A packed matrix with a row for each name, as one object for each column. */
async function unpackRecords(packed, names) {
  const numbers = await unpack(packed);
  const count = numbers.length / names.length;
  return Array.from({ length: count }, (_, column) =>
    Object.fromEntries(names.map((name, row) => [name, numbers[row * count + column]])));
}

/** The divisor and symbol that suit a value. */
function scaleOf(value, unit) {
  const units = unit === "seconds" ? TIME_UNITS : unit === "bytes" ? BYTE_UNITS : null;
  if (!units) return [1, unit === "unit" ? "" : unit];
  return units.find(([scale]) => Math.abs(value) >= scale * 0.99995) ?? units.at(-1);
}

function formatValue(value, unit) {
  if (Number.isNaN(value)) return "";
  if (value === 0 && unit === "seconds") return "0 s";
  const [scale, symbol] = scaleOf(value, unit);
  const number = (unit === "seconds" ? Number(value.toPrecision(4)) : value) / scale;
  const isLong = Math.abs(number) >= 999.95 && Math.abs(number) < 1e12;
  const digits = isLong ? Math.round(number).toLocaleString("en-US") : number.toPrecision(4);
  return `${isLong || unit === "seconds" ? digits : Number(digits)} ${symbol}`.trim();
}

function formatRange(low, high, format) {
  return low <= high ? `${format(low)} to ${format(high)}` : "";
}

function formatChange(ratio) {
  if (Number.isNaN(ratio)) return "";
  const percent = Math.round((ratio - 1) * 1000) / 10;
  return `${percent < 0 ? "" : "+"}${percent.toFixed(1)}%`;
}

/** Children that are strings become text, never markup. */
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function labelElements(labels) {
  return [...new Set(labels)].flatMap((text) => [" ", element("span", { className: "label" }, text)]);
}

function commitLinks({ hash, short }) {
  const own = element("a", { className: "hash", href: `../commit/${hash}.html` }, short);
  if (!HISTORY.commitUrl) return [own];
  const source = { className: "source", href: HISTORY.commitUrl + hash, rel: "noreferrer", ariaLabel: `The diff of ${short}` };
  return [own, " ", element("a", source, "↗")];
}

function byId(id) {
  return document.getElementById(id);
}

function commitAt(track, place) {
  const [hash, date, subject] = HISTORY.commits[HISTORY.tracks[track].commits[place]];
  return { hash, subject, short: hash.slice(0, 8), day: new Date(date).toISOString().slice(0, 10) };
}
