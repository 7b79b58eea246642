const SUFFIXES = { k: 1e3, m: 1e6, b: 1e9, t: 1e12 };

// Reads counts as the launcher does: 1_000, 1e3 and 1K are the same.
function toNumber(text) {
  const scale = SUFFIXES[text.at(-1).toLowerCase()];
  return Number((scale ? text.slice(0, -1) || "x" : text).replaceAll("_", "")) * (scale ?? 1);
}

function sortBy(heading) {
  const table = heading.closest("table");
  const ascending = heading.getAttribute("aria-sort") !== "ascending";
  table.querySelector("[aria-sort]")?.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");

  const rows = [...table.tBodies[0].rows];
  const valueOf = (row) => {
    const cell = row.cells[heading.cellIndex];
    return cell.dataset.value ?? cell.textContent.trim();
  };
  const filled = rows.filter((row) => valueOf(row));
  const compare = filled.some((row) => Number.isNaN(toNumber(valueOf(row))))
    ? new Intl.Collator("en", { numeric: true }).compare
    : (a, b) => toNumber(a) - toNumber(b);
  filled.sort((a, b) => (ascending ? 1 : -1) * compare(valueOf(a), valueOf(b)));
  // Rows with no value stay last in both directions.
  table.tBodies[0].append(...filled, ...rows.filter((row) => !valueOf(row)));
}

for (const heading of document.querySelectorAll(".sortable th")) {
  heading.addEventListener("click", () => sortBy(heading));
}
