function makeSortable(table) {
  const body = table.tBodies[0], headings = [...table.tHead.rows[0].cells];
  const names = new Intl.Collator(undefined, {numeric: true});
  headings.forEach((heading, column) => {
    heading.tabIndex = 0;
    heading.onkeydown = (event) => event.key === "Enter" && heading.click();
    heading.onclick = () => {
      const sign = heading.ariaSort === "ascending" ? -1 : 1, numeric = heading.className === "r";
      for (const other of headings) other.ariaSort = null;
      heading.ariaSort = sign > 0 ? "ascending" : "descending";
      const directions = numeric ? ["lowest first", "highest first"] : ["A to Z", "Z to A"];
      byId("order").textContent = `sorted by “${heading.textContent}”, ${directions[sign > 0 ? 0 : 1]}`;
      const keyed = [...body.rows].map((row) => {
        const cell = row.cells[column];
        return [numeric ? Number(cell.dataset.value ?? sign * 1e30) : cell.textContent, row];
      });
      keyed.sort(([a], [b]) => sign * (numeric ? a - b : names.compare(a, b)));
      body.replaceChildren();
      for (const [, row] of keyed) body.append(row);
      showMatches(body);
    };
  });
  byId("search").oninput = () => showMatches(body);
  showMatches(body);
}

// A screen lays out only the first matches, as thousands would make every click slow.
// Paper gets every class, whatever was searched for.
function showMatches(body) {
  const wanted = byId("search").value.trim().toLowerCase(), most = 500;
  let nMatches = 0;
  for (const row of [...body.rows]) {
    const matches = row.cells[0].textContent.toLowerCase().includes(wanted);
    row.classList.toggle("paper-only", !matches || ++nMatches > most);
  }
  const caption = body.parentNode.createCaption();
  caption.textContent = nMatches > most ? `The first ${most} of ${nMatches.toLocaleString("en")} classes are shown. Sort or search to see others.` : nMatches ? "" : "No class matches the search.";
}

makeSortable(byId("classes"));
