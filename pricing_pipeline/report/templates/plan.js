// Sorting and searching the plan. Without scripts the table still reads, largest gain first.
const table = document.querySelector("#plan table");
const rows = Array.from(table.tBodies[0].rows);
const headings = Array.from(table.tHead.rows[0].cells);
const search = document.querySelector("#plan input");
const words = new Intl.Collator(undefined, { numeric: true });

search.hidden = false;
search.addEventListener("input", () => {
  const wanted = search.value.trim().toLowerCase();
  for (const row of rows) row.hidden = !row.cells[0].textContent.toLowerCase().includes(wanted);
});

headings.forEach((heading, column) => {
  const button = Object.assign(document.createElement("button"), { textContent: heading.textContent });
  heading.replaceChildren(button);
  button.addEventListener("click", () => {
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    for (const other of headings) other.removeAttribute("aria-sort");
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    const keyed = rows.map((row) => {
      const text = row.cells[column].textContent;
      return { row, text, number: column ? parseFloat(text.replaceAll(",", "")) : NaN };
    });
    keyed.sort((a, b) => sign * (Number.isNaN(a.number - b.number) ? words.compare(a.text, b.text) : a.number - b.number));
    table.tBodies[0].replaceChildren(...keyed.map((each) => each.row));
  });
});
