// Search and filters over a page's findings and cases, kept in the URL.
"use strict";

const filters = document.getElementById("filters");
const { commits: COMMITS, ranges: RANGES } = JSON.parse(document.getElementById("ranges")?.textContent ?? '{"commits": [], "ranges": {}}');
const LEAST_HASH_DIGITS = 4;
const HEAD_PARTS = [".size", ".title", ".when", ".why-so", ".summed", ".extent", ".to-do"];
const wholeHeads = new Map(); // by row, while a filter has changed its head
const sections = [...document.querySelectorAll(".findings")].map((node) => ({
  node, lists: [...node.querySelectorAll("ul.card")].map((list) => [list, [...list.children]]),
}));

function counted(count, noun) {
  return `${count.toLocaleString("en-US")} ${noun}${count === 1 ? "" : "s"}`;
}

function searchWords() {
  return filters.elements.q.value.toLowerCase().split(/\s+/).filter(Boolean);
}

/** Dates, versions and hashes match only from their start, or a size such as 128 would match most. */
function hasWord({ name, when }, word) {
  return name.toLowerCase().includes(word) || (/[.-]/.test(word) && ` ${when}`.toLowerCase().includes(` ${word}`));
}

function isInCommits({ commits, subject, range }, word) {
  const all = [...commits.split(" ").map((hash) => [hash, subject]), ...(RANGES[range] ?? []).map((number) => COMMITS[number])];
  return all.some(([hash, text]) => (word.length >= LEAST_HASH_DIGITS && hash.startsWith(word)) || text.toLowerCase().includes(word));
}

function casesOf(rows) {
  return new Set(rows.map(({ dataset }) => dataset.case)).size;
}

/** A row speaks for the worst case that the filter leaves, and for no case that it hides. */
function fitHead(finding, members, left) {
  for (const [part, children] of wholeHeads.get(finding) ?? []) part.replaceChildren(...children);
  wholeHeads.delete(finding);
  const [lead] = left;
  const isLed = lead === members[0];
  for (const part of finding.querySelectorAll(".spark, .kernels, pre")) part.toggleAttribute("hidden", !isLed);
  if (!lead || left.length === members.length) return;
  const count = casesOf(left);
  const own = lead.querySelector("template")?.content;
  const copies = (node) => node && [...node.cloneNode(true).childNodes];
  const more = Object.assign(document.createElement("span"), { className: "muted", textContent: count > 1 ? ` and ${counted(count - 1, "more case")}` : "" });
  const fresh = {
    ".title": [lead.querySelector(".case").cloneNode(true), more],
    ".summed": copies(lead.querySelector(".facts")),
    ".extent": [`${count < casesOf(members) ? `${count} of ` : ""}${counted(casesOf(members), "case")}`],
  };
  const changed = [];
  for (const selector of HEAD_PARTS) {
    const part = finding.querySelector(selector);
    const children = fresh[selector] ?? copies(own?.querySelector(selector));
    const stillHolds = selector === ".to-do" && isLed && count === casesOf(members);
    if (!part || !children || stillHolds) continue;
    changed.push([part, [...part.childNodes]]);
    part.replaceChildren(...children);
  }
  wholeHeads.set(finding, changed);
}

function byRank(a, b) {
  const [first, second] = [a, b].map((row) => row.querySelector(".members li:not([hidden])").dataset.rank?.split(" ") ?? []);
  return first.map((number, place) => number - second[place]).find(Boolean) ?? 0;
}

/** Under a filter, the rows that are left make one list. Gives those rows. */
function arrange({ node, lists }, isFiltered) {
  const left = lists.flatMap(([, rows]) => rows).filter((row) => !row.hidden);
  if (isFiltered) lists[0][0].prepend(...left.sort(byRank));
  else if (node.wasFiltered) for (const [list, rows] of lists) list.replaceChildren(...rows);
  node.wasFiltered = isFiltered;
  node.hidden = !left.length;
  return left;
}

function applyFilters() {
  const { show, on } = Object.fromEntries(new FormData(filters));
  const words = searchWords();
  const isFiltered = Boolean(words.length || show || on);
  const matches = ({ dataset }, wanted) =>
    (!show || dataset.tags.split(" ").includes(show)) && (!on || dataset.on === on) && wanted.every((word) => hasWord(dataset, word));
  for (const finding of document.querySelectorAll(".findings .finding")) {
    const members = [...finding.querySelectorAll(".members li")];
    const wanted = words.filter((word) => !isInCommits(finding.dataset, word));
    for (const member of members) member.hidden = !matches(member, wanted);
    const left = members.filter((member) => !member.hidden);
    finding.hidden = !left.length;
    fitHead(finding, members, left);
  }
  const findings = sections.flatMap((section) => arrange(section, isFiltered));
  const cases = [...document.querySelectorAll(".group")].flatMap((group) => {
    const rows = [...group.querySelectorAll(".standing")];
    for (const row of rows) row.hidden = !matches(row, words);
    group.hidden = rows.every((row) => row.hidden);
    return rows.filter((row) => !row.hidden);
  });
  for (const part of document.querySelectorAll(".more, h2 .count, h2 small")) part.hidden = isFiltered;
  const found = `${counted(findings.length, "finding")} and ${counted(casesOf(cases), "case")} match.`;
  const status = document.getElementById("matches");
  if (status) status.textContent = !isFiltered ? "" : findings.length + cases.length ? found : "Nothing matches.";
}

filters.addEventListener("submit", (event) => event.preventDefault());
filters.addEventListener("input", () => {
  applyFilters();
  const url = new URL(location);
  url.search = new URLSearchParams([...new FormData(filters)].filter(([, value]) => value));
  history.replaceState(null, "", url);
});

document.addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.matches("input, select")) {
    event.preventDefault();
    filters.elements.q.focus();
  }
});

for (const [name, value] of new URLSearchParams(location.search)) {
  const field = filters.elements.namedItem(name);
  if (field && (!field.options || [...field.options].some((option) => option.value === value))) {
    field.value = value;
  }
}
applyFilters();
