// Search and filters over the findings and the cases, kept in the URL.
"use strict";

const filters = document.getElementById("filters");

function counted(count, noun) {
  return `${count.toLocaleString("en-US")} ${noun}${count === 1 ? "" : "s"}`;
}

/** Hides the rows that fail, and the containers that are left empty. Gives the rows that remain. */
function keepRows(containers, selector, holds) {
  return [...document.querySelectorAll(containers)].flatMap((container) => {
    const rows = [...container.querySelectorAll(selector)];
    for (const row of rows) row.hidden = !holds(row);
    container.hidden = rows.every((row) => row.hidden);
    return rows.filter((row) => !row.hidden);
  });
}

function applyFilters() {
  const { q, show, on } = Object.fromEntries(new FormData(filters));
  const words = q.toLowerCase().split(/\s+/);
  const isShown = ({ dataset }) => !show || dataset.tags.split(" ").includes(show);
  const matches = ({ dataset }, more = "") => {
    const text = `${dataset.name} ${more}`.toLowerCase();
    return words.every((word) => text.includes(word)) && (!on || dataset.on === on);
  };
  const findings = keepRows(".findings", ".finding", (finding) => {
    const members = [...finding.querySelectorAll(".members li")];
    for (const member of members) member.hidden = !matches(member, finding.dataset.commits);
    return isShown(finding) && members.some((member) => !member.hidden);
  });
  const cases = keepRows(".group", ".standing", (row) => isShown(row) && matches(row));
  const isFiltered = Boolean(q || show || on);
  for (const more of document.querySelectorAll(".more")) {
    more.open = isFiltered;
    more.firstElementChild.hidden = isFiltered;
  }
  for (const list of document.querySelectorAll(".findings ul.card")) list.hidden = !list.querySelector(".finding:not([hidden])");
  for (const count of document.querySelectorAll("h2 .count, h2 small")) count.hidden = isFiltered;
  // The row is named for its worst case, which may not be the one that was asked for.
  for (const finding of isFiltered ? findings : []) {
    if (finding.querySelector(".members li").hidden) finding.querySelector("details").open = true;
  }
  const names = new Set(cases.map(({ dataset }) => dataset.name));
  const found = `${counted(findings.length, "finding")} and ${counted(names.size, "case")} match.`;
  document.getElementById("matches").textContent = !isFiltered ? "" : findings.length + names.size ? found : "Nothing matches.";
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
