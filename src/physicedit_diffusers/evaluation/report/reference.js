// Each table shows its differences from the chosen run or, if it lacks that run, from its first.
const reference = document.getElementById("reference");
function showDifferences() {
  for (const table of document.querySelectorAll("table")) {
    const cells = [...table.querySelectorAll("[data-reference]")], names = cells.map((cell) => cell.dataset.reference);
    const chosen = names.includes(reference.value) ? reference.value : names[0];
    for (const cell of cells) cell.hidden = cell.dataset.reference !== chosen;
  }
}
if (reference) {
  reference.onchange = showDifferences;
  addEventListener("pageshow", showDifferences); // a browser may restore the choice
}
