// Searching and sorting the whole plan, and opening a product's evidence. Without scripts the largest gains still read.
const { rows, evidence, shown } = JSON.parse(document.querySelector("#plan-data").textContent);
const table = document.querySelector("#plan table");
const search = document.querySelector("#plan input");
const words = new Intl.Collator(undefined, { numeric: true });
const amount = (text) => parseFloat(text.replace(/[^\d.-]/g, ""));
const keys = [(row) => row[0], (row) => amount(row[2]), (row) => amount(row[3]), (row) => Date.parse(row[5]), (row) => amount(row[6])];

function make(tag, children, properties = {}) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...[children].flat());
  return element;
}

function evidenceOf(product) {
  const [neighbours, tested] = evidence[product];
  const head = make("tr", ["Price tested", "Periods", "Units in each"].map((text) => make("th", text)));
  const sales = make("table", [head, ...tested.map((cells) => make("tr", cells.map((text) => make("td", text))))]);
  const parts = [tested.length ? sales : make("p", "None of its own prices was drawn, so it borrows from the others."), make("p", neighbours)];
  return make("tr", make("td", parts, { colSpan: 5 }), { className: "evidence" });
}

function rowOf([name, about, today, price, note, start, gain, product]) {
  const small = (text) => make("small", text, { className: "reason" });
  const button = make("button", name, { ariaExpanded: "false" });
  const row = make("tr", [[button, small(about)], today, [make("b", price), small(note)], start, gain].map((cell) => make("td", cell)));
  row.addEventListener("click", () => {
    const wasOpen = button.ariaExpanded === "true";
    wasOpen ? row.nextSibling.remove() : row.after(evidenceOf(product));
    button.ariaExpanded = String(!wasOpen);
  });
  return row;
}

function show() {
  const wanted = search.value.trim().toLowerCase();
  const found = rows.filter((row) => `${row[0]} ${row[1]}`.toLowerCase().includes(wanted));
  table.tBodies[0].replaceChildren(...found.slice(0, shown).map(rowOf));
  const more = found.length > shown ? `The first ${shown} of ${found.length.toLocaleString("en")} are shown; search for any other. ` : "";
  document.querySelector("#plan-count").textContent = found.length ? `${more}Choose a product to see its evidence.` : "No product of the plan matches.";
}

const headings = Array.from(table.tHead.rows[0].cells);
headings.forEach((heading, column) => {
  heading.replaceChildren(make("button", heading.textContent));
  heading.addEventListener("click", () => {
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    for (const other of headings) other.removeAttribute("aria-sort");
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    const key = keys[column];
    rows.sort((a, b) => sign * (column ? key(a) - key(b) : words.compare(key(a), key(b))));
    show();
  });
});
search.hidden = false;
search.addEventListener("input", show);
show();
