const byId = (name) => document.getElementById(name);
const shown = new Map();
function changed(name, value) {
  const text = JSON.stringify(value);
  return shown.get(name) !== text && shown.set(name, text);
}

function draw({status, plots}) {
  for (const figure of Bokeh.documents) {
    figure.get_model_by_name("clock")?.setv({end: status.seconds});
    for (const [name, columns] of Object.entries(plots)) {
      const source = figure.get_model_by_name(name);
      if (source && changed(name, columns)) source.data = columns;
    }
  }
}

function setStatus(text, outcome) {
  byId("status").textContent = text;
  document.body.dataset.outcome = outcome;
}

function show(state) {
  setStatus(state.status.text, state.status.outcome);
  document.querySelector("#progress div").style.width = `${100 * state.status.share}%`;
  for (const [name, text] of Object.entries(state.texts)) byId(name).textContent = text;
  for (const [name, html] of Object.entries(state.tables)) {
    if (changed(name, html)) byId(name).innerHTML = html;  // tables.py has escaped every cell.
  }
  for (const panel of document.querySelectorAll("[data-panel]")) {
    panel.hidden = !state.shown.includes(panel.dataset.panel);
  }
  const runs = byId("runs"), chosen = runs.value;
  if (changed("runs", state.runs)) {
    runs.replaceChildren(runs.options[0], ...state.runs.map(([n, name]) => new Option(name, n)));
    runs.value = state.runs.some(([n]) => `${n}` === chosen) ? chosen : "";
  }
  draw(state);
}

// It never gives up, since a lost answer says little about the cluster.
async function poll(last, nLost) {
  let state;
  try {
    const answer = await fetch(`dcq/state?run=${byId("runs").value}`, {signal: AbortSignal.timeout(20000)});
    state = await answer.json();
  } catch {
    if (++nLost === 3) {
      const before = last?.outcome === "running" ? `${last.run} had not finished` : last?.text;
      setStatus(`No answer from the cluster, which may have closed. ${before ?? ""}`, "lost");
    }
    return setTimeout(poll, nLost < 6 ? 500 : 2000, last, nLost);
  }
  setTimeout(poll, 500, state.status, 0);
  show(state);
}

Promise.all(Object.values(figures).map((item) => Bokeh.embed.embed_item(item)))
  .then(() => (saved ? draw(saved) : poll(undefined, 0)));
