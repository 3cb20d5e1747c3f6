// A commit's table of cases. The names are the rows of `Cell` in report/analysis/neighbours.py.
"use strict";

const CELL = ["series", "condition", "conditionBefore", "valueBefore", "value", "outcome", "low", "high"];
const MORE_AND_MORE_URGENT = ["faster", "failed", "slower"];
const FIRST_ROWS = 20;

function valueCell(value, unit, condition) {
  if (!condition) return element("td", { className: "muted" }, "none");
  // The same labels stand in most rows, so a cell has only their first words.
  const firstWords = condition.labels.map((text) => text.split(/[,:] /)[0]);
  return element("td", { title: condition.labels.join("\n") }, formatValue(value, unit) || condition.status, ...labelElements(firstWords));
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
  const [note, button] = table.parentElement.nextElementSibling.children;
  const machine = table.closest("section").querySelector("h2").textContent;
  let most = FIRST_ROWS;
  const show = () => {
    const words = searchWords();
    const matching = cells.filter((cell) => {
      const text = `${HISTORY.series[cell.series][0]} ${HISTORY.outcomes[cell.outcome][0]} ${machine}`.toLowerCase();
      return words.every((word) => text.includes(word));
    });
    table.tBodies[0].replaceChildren(...matching.slice(0, most).map((cell) => caseRow(cell, table.dataset.commit)));
    button.hidden = matching.length <= most;
    note.textContent = !matching.length ? "Nothing matches." : button.hidden ? "" : `The first ${most} of ${counted(matching.length, "row")}, with what changed first.`;
  };
  button.addEventListener("click", () => {
    most = Infinity;
    show();
  });
  filters.addEventListener("input", show);
  show();
});
