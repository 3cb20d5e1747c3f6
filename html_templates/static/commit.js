// A commit's table of cases. The names are the rows of `Cell` in report/neighbours.py.
"use strict";

const CELL = ["series", "condition", "conditionBefore", "valueBefore", "value", "outcome", "low", "high"];
const MORE_AND_MORE_URGENT = ["faster", "failed", "slower"];

function valueCell(value, unit, condition) {
  if (!condition) return element("td", { className: "muted" }, "none");
  return element("td", {}, formatValue(value, unit) || condition.status, ...labelElements(condition.labels));
}

function caseRow(cell, commit) {
  const [name, unit, url, words] = HISTORY.series[cell.series];
  const [verdict, reason] = HISTORY.outcomes[cell.outcome];
  const condition = HISTORY.conditions[cell.condition];
  const word = words[verdict] ?? verdict;
  const hasRatio = verdict !== "incomparable" && cell.value > 0 && cell.valueBefore > 0;
  return element("tr", { className: verdict.replace(" ", "-") },
    element("td", {}, element("a", { className: "case", href: `../${url}&at=${commit}` }, name)),
    valueCell(cell.valueBefore, unit, HISTORY.conditions[cell.conditionBefore]),
    valueCell(cell.value, unit, condition),
    element("td", {}, formatChange(hasRatio ? cell.value / cell.valueBefore : NaN),
      element("small", {}, formatRange(cell.low, cell.high, formatChange))),
    element("td", {}, element("span", { className: "word" }, word),
      element("small", {}, condition.why.split("\n")[0] || reason)));
}

function urgency(cell) {
  const [verdict] = HISTORY.outcomes[cell.outcome];
  return verdict === "skipped" ? -2 : MORE_AND_MORE_URGENT.indexOf(verdict);
}

/** The largest first, among those that changed. */
function size(cell) {
  return (urgency(cell) >= 0 && Math.abs(Math.log(cell.value / cell.valueBefore))) || 0;
}

document.querySelectorAll("table.pairs").forEach(async (table) => {
  const cells = (await unpackRecords(table.dataset.cells, CELL)).sort((a, b) => urgency(b) - urgency(a) || size(b) - size(a));
  for (const cell of cells) table.tBodies[0].append(caseRow(cell, table.dataset.commit));
});
