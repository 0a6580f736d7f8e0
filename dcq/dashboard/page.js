// Users' texts and labels reach the page through textContent alone, so they stay text.
function fillTable(table, {columns, align, rows}) {
  const line = (cells, tag) => {
    const row = document.createElement("tr");
    cells.forEach((value, column) => {
      const cell = row.appendChild(document.createElement(tag));
      cell.className = align[column] ?? align.at(-1);
      cell.textContent = value.text ?? value;
      if (value.bar !== undefined) {
        cell.style.background = `linear-gradient(to right, ${value.colour}66 ${100 * value.bar}%, #f3f5f8 0)`;
      } else if (value.shade !== undefined) {
        cell.style.background = `rgba(58, 134, 200, ${0.55 * value.shade})`;
      }
    });
    return row;
  };
  table.replaceChildren(line(columns, "th"), ...rows.map((cells) => line(cells, "td")));
}

const shown = new Map();
function changed(name, value) {
  const text = JSON.stringify(value);
  return shown.get(name) !== text && shown.set(name, text);
}

function show({status, plots, tables}) {
  document.getElementById("status").textContent = status.text;
  document.querySelector("#progress div")?.style.setProperty("width", `${100 * status.share}%`);
  for (const [name, table] of Object.entries(tables)) {
    if (changed(name, table)) fillTable(document.getElementById(name), table);
  }
  for (const figure of Bokeh.documents) {
    figure.get_model_by_name("clock")?.setv({end: status.seconds});
    for (const [name, columns] of Object.entries(plots)) {
      const source = figure.get_model_by_name(name);
      if (source && changed(name, columns)) source.data = columns;
    }
  }
}

async function poll() {
  let state;
  try {
    state = await (await fetch("dcq/state")).json();
  } catch {
    document.getElementById("status").textContent += " (the cluster has closed)";
    return;
  }
  show(state);
  setTimeout(poll, 500);
}

Promise.all(Object.values(figures).map((item) => Bokeh.embed.embed_item(item)))
  .then(() => (saved ? show(saved) : poll()));
