const byId = (name) => document.getElementById(name);
const shown = new Map();
function changed(name, value) {
  const text = JSON.stringify(value);
  return shown.get(name) !== text && shown.set(name, text);
}

function drawCoreLegend({name: names, colour: colours}) {
  if (!changed("core legend", names)) return;
  byId("core-legend").replaceChildren(...names.flatMap((name, n) => {
    const entry = document.createElement("span"), swatch = document.createElement("i");
    swatch.style.background = colours[n];
    entry.append(swatch, name);
    return [entry, " "];
  }));
}

function draw({status, plots}) {
  drawCoreLegend(plots.cores);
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

// The chosen run is kept in the address, as in /dcq#run=3, so that it survives a reload.
const chosenRun = () => /^#run=(\d+)$/.exec(location.hash)?.[1] ?? "";
let socket, closedCluster, lastStatus;

function sendChoice() {
  if (socket?.readyState === WebSocket.OPEN) socket.send(chosenRun());
}

function choose(run) {
  history.replaceState(null, "", run ? `#run=${run}` : location.pathname + location.search);
  sendChoice();
}

// A cluster sends its last state as it closes, which polling would miss.
function listenForClosing() {
  if (socket && socket.readyState !== WebSocket.CLOSED) return;
  const address = new URL("dcq/last-state", location.href);
  address.protocol = address.protocol.replace("http", "ws");
  socket = new WebSocket(address);
  socket.onopen = sendChoice;
  socket.onmessage = ({data}) => {
    const state = JSON.parse(data);
    closedCluster = state.cluster;
    show(state);
    const end = state.status.run ? `${state.status.text.replace(/\.$/, "")}. ` : "";
    setStatus(`${end}The cluster has closed.`, state.status.outcome);
    byId("runs").hidden = true;  // Nobody is left to answer for another run.
    lastStatus = null;
  };
}

function show(state) {
  lastStatus = state.status;
  setStatus(state.status.text, state.status.outcome);
  document.querySelector("#progress div").style.width = `${100 * state.status.share}%`;
  for (const [name, text] of Object.entries(state.texts)) byId(name).textContent = text;
  for (const [name, html] of Object.entries(state.tables)) {
    if (changed(name, html)) byId(name).innerHTML = html;  // tables.py has escaped every cell.
  }
  for (const panel of document.querySelectorAll("[data-panel]")) {
    panel.hidden = !state.shown.includes(panel.dataset.panel);
  }
  const runs = byId("runs");
  if (changed("runs", state.runs)) {
    runs.replaceChildren(runs.options[0], ...state.runs.map(([n, name]) => new Option(name, n)));
    if (chosenRun() && !state.runs.some(([n]) => `${n}` === chosenRun())) choose("");
    runs.value = chosenRun();
  }
  runs.hidden = false;
  draw(state);
}

// It never gives up, since a lost answer says little, and the next cluster may use the same port.
async function poll(nLost) {
  let state;
  try {
    const answer = await fetch(`dcq/state?run=${chosenRun()}`, {signal: AbortSignal.timeout(20000)});
    state = await answer.json();
  } catch {
    if (++nLost === 3 && lastStatus !== null) {  // It is null once the true end has been shown.
      const isRunning = lastStatus?.outcome === "running";
      const before = isRunning ? `When it last answered, ${lastStatus.run} had not finished.` : lastStatus?.text;
      setStatus(`No answer from the cluster, which may have been killed. ${before ?? ""}`, "lost");
    }
    return setTimeout(poll, nLost < 6 ? 500 : 2000, nLost);
  }
  setTimeout(poll, 500, 0);
  if (state.cluster === closedCluster) return;  // This answer is older than the last state.
  listenForClosing();
  show(state);
}

function watch() {
  byId("runs").addEventListener("change", ({target}) => choose(target.value));
  addEventListener("hashchange", () => {
    byId("runs").value = chosenRun();
    sendChoice();
  });
  poll(0);
}

Promise.all(Object.values(figures).map((item) => Bokeh.embed.embed_item(item)))
  .then(() => (saved ? draw(saved) : watch()));
