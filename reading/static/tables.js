// A phone shows each row of a wide table as a list, so every cell needs its column's name.
for (const table of document.querySelectorAll("table.docutils:has(th:nth-child(3))")) {
  const [names, ...rows] = table.rows;
  for (const cell of rows.flatMap((row) => [...row.cells])) {
    cell.dataset.column = names.cells[cell.cellIndex].textContent.trim();
  }
  table.classList.add("wide");
}
