// The explorer: a heat map of one model, task, probe and metric, with the chosen cell's row and column as curves.
"use strict";
(() => {
  const byId = (id) => document.getElementById(id);
  const data = JSON.parse(byId("explorer-data").textContent);
  const labels = new Map(Object.entries(data.labels));
  const label = (name) => labels.get(name) ?? name;
  // Plotly reads its text as HTML, so names are escaped.
  const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
  const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

  const CHOICES = ["model", "task", "probe", "metric"];
  const BLUE = "#0173b2";
  const REFERENCES = {
    chance: { color: "#bbb", width: 4 },
    bag_of_words: { color: "#222", width: 1, dash: "dashdot" },
    untrained: { color: "#222", width: 1, dash: "dash" },
  };
  const CONFIG = { responsive: true, displayModeBar: false };
  const wanted = { metric: data.metric }; // the reader's choices, remembered even while a menu lacks them
  let grid, timeline;

  function offer(choice, names, texts, selected) {
    byId(`choose-${choice}`).replaceChildren(...names.map((name, n) => new Option(texts[n], name, false, name === selected)));
  }
  const chosen = (choice) => byId(`choose-${choice}`).selectedIndex;

  // Each menu offers what has results, given the menus before it.
  function chooseGrid() {
    let grids = data.grids;
    for (const choice of CHOICES) {
      const names = [...new Set(grids.map((each) => each[choice]))];
      const name = names.includes(wanted[choice]) ? wanted[choice] : names[0];
      offer(choice, names, names.map(label), name);
      grids = grids.filter((each) => each[choice] === name);
    }
    [grid] = grids;
    timeline = data.timelines.find((each) => each.model === grid.model);

    const last = Math.max(...grid.values.map((row) => row.findLastIndex((value) => value !== null)));
    const finals = grid.values.map((row) => row[last] ?? -Infinity);
    const layers = grid.layers.map(String);
    const best = layers[finals.indexOf(Math.max(...finals))];
    offer("layer", layers, layers, layers.includes(wanted.layer) ? wanted.layer : best);
    const { checkpoints } = timeline;
    offer("checkpoint", checkpoints, checkpoints, checkpoints.includes(wanted.checkpoint) ? wanted.checkpoint : checkpoints[last]);
  }

  function describe(row, column) {
    const [value, low, high] = [grid.values, grid.low, grid.high].map((table) => table?.[row][column] ?? null);
    return [
      `layer ${grid.layers[row]}, ${timeline.checkpoints[column]}`,
      value === null ? "no score" : `${label(grid.metric)} ${value.toFixed(3)}`,
      low === null ? "no interval" : `${grid.error_label} ${low.toFixed(3)} to ${high.toFixed(3)}`,
    ];
  }
  const hoverText = (row, column) => describe(row, column).map(plain).join("<br>");

  function layout(title, xaxis, yaxis, more) {
    return {
      title: { text: plain(title), x: 0, xref: "paper", font: { size: 14 } },
      font: { family: "system-ui, sans-serif", color: "#1c1c1c" },
      margin: { l: 60, r: 20, t: 40, b: 110 },
      legend: { orientation: "h", yanchor: "top", y: -0.2 },
      xaxis: { zeroline: false, ...xaxis },
      yaxis: { zeroline: false, ...yaxis },
      ...more,
    };
  }

  // At most seven evenly spaced ticks, with their labels.
  function ticks(names) {
    const stride = Math.ceil(names.length / 7);
    const tickvals = [...names.keys()].filter((place) => place % stride === 0);
    return { tickvals, ticktext: tickvals.map((place) => names[place]) };
  }

  function drawHeatMap(row, column) {
    const trace = {
      type: "heatmap",
      z: grid.values,
      text: grid.values.map((values, r) => values.map((_, c) => hoverText(r, c))),
      hoverinfo: "text",
      colorscale: "Viridis",
      colorbar: { thickness: 12, title: { text: plain(label(grid.metric)), side: "right" } },
      // A minimum range, so that noise around chance does not look like structure.
      zmin: Math.min(...grid.values.flat().map((value) => value ?? Infinity), grid.chance ?? Infinity),
      zmax: Math.max(...grid.values.flat().map((value) => value ?? -Infinity), grid.lowest_top ?? -Infinity),
    };
    const outline = (sides) => ({ type: "rect", line: { color: "#a50f15", width: 1.5 }, ...sides });
    const shapes = [
      outline({ xref: "paper", x0: 0, x1: 1, y0: row - 0.5, y1: row + 0.5 }),
      outline({ yref: "paper", y0: 0, y1: 1, x0: column - 0.5, x1: column + 0.5 }),
    ];
    const xaxis = { title: { text: `${timeline.unit} (not to scale)` }, ...ticks(timeline.times.map(compact.format)) };
    const yaxis = { title: { text: "layer" }, ...ticks(grid.layers) };
    const title = `${label(grid.model)}, ${label(grid.task)}, probe ${label(grid.probe)}`;
    return Plotly.react("heat-map", [trace], layout(title, xaxis, yaxis, { shapes, plot_bgcolor: "#d9d9d9" }), CONFIG);
  }

  // `cells` holds the row and column of each x.
  function drawCurve(id, title, x, cells, xaxis) {
    const read = (table) => cells.map(([row, column]) => table[row][column]);
    const quiet = { x, mode: "lines", hoverinfo: "skip" };
    const traces = [];
    if (grid.low) {
      const edge = { ...quiet, line: { width: 0 } };
      traces.push({ ...edge, y: read(grid.low), showlegend: false });
      traces.push({ ...edge, y: read(grid.high), fill: "tonexty", fillcolor: `${BLUE}33`, name: grid.error_label });
    }
    for (const [name, line] of Object.entries(REFERENCES)) {
      const y = cells.map(([row]) => (Array.isArray(grid[name]) ? grid[name][row] : grid[name]));
      if (y.some((level) => level !== null)) traces.push({ ...quiet, y, line, name: plain(data.references[name]) });
    }
    const text = cells.map((cell) => hoverText(...cell));
    const marker = { color: BLUE, size: x.length > 40 ? 3 : 6 };
    traces.push({ x, y: read(grid.values), text, hoverinfo: "text", mode: "lines+markers", marker, showlegend: false });
    const yaxis = { title: { text: plain(label(grid.metric)) }, autorangeoptions: { include: grid.lowest_top } };
    return Plotly.react(id, traces, layout(title, xaxis, yaxis, { hovermode: "x", showlegend: true }), CONFIG);
  }

  function drawLayer(row) {
    const { times, unit, log } = timeline;
    const cells = times.map((_, column) => [row, column]);
    const title = `Layer ${grid.layers[row]} over training`;
    if (!log) return drawCurve("layer-curve", title, times, cells, { title: { text: unit } });
    // Zero has no logarithm: it sits a short way before the first trained checkpoint.
    const start = times.find((time) => time > 0);
    const powers = Array.from({ length: 19 }, (_, power) => 10 ** power).filter((tick) => tick >= start);
    const place = (time) => time || start / 4;
    const marks = times[0] ? powers : [0, ...powers];
    const xaxis = { title: { text: `${unit} (log)` }, type: "log", tickvals: marks.map(place), ticktext: marks.map(compact.format) };
    return drawCurve("layer-curve", title, times.map(place), cells, xaxis);
  }

  function drawCheckpoint(column) {
    const cells = grid.layers.map((_, row) => [row, column]);
    const xaxis = { title: { text: "layer" }, dtick: Math.ceil(grid.layers.at(-1) / 12) || 1 };
    return drawCurve("checkpoint-curve", `Layers at ${timeline.checkpoints[column]}`, grid.layers, cells, xaxis);
  }

  async function draw() {
    byId("explorer-plots").ariaBusy = "true";
    chooseGrid();
    const [row, column] = [chosen("layer"), chosen("checkpoint")];
    byId("chosen-cell").textContent = describe(row, column).join("; ");
    // A curve needs two points.
    byId("layer-curve").hidden = timeline.times.length === 1;
    byId("checkpoint-curve").hidden = grid.layers.length === 1;
    await Promise.all([drawHeatMap(row, column), drawLayer(row), drawCheckpoint(column)]);
    byId("explorer-plots").ariaBusy = "false";
  }

  for (const choice of [...CHOICES, "layer", "checkpoint"]) {
    byId(`choose-${choice}`).addEventListener("change", (event) => {
      wanted[choice] = event.target.value;
      draw();
    });
  }
  draw().then(() => {
    byId("heat-map").on("plotly_click", ({ points: [cell] }) => {
      wanted.layer = String(grid.layers[cell.y]);
      wanted.checkpoint = timeline.checkpoints[cell.x];
      draw();
    });
    performance.mark("explorer-ready");
  });
})();
