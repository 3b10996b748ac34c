// The explorer's plots: a heat map of one model, task, probe and metric, with one cell's row and column as curves.
// A scene is what they show: {grid, timeline, onsets, row, column, metric, references}.
"use strict";
const explorerPlots = (() => {
  const BLUE = "#0173b2";
  const ORANGE = "#d55e00";
  const REFERENCES = {
    chance: { color: "#bbb", width: 4 },
    bag_of_words: { color: "#222", width: 1, dash: "dashdot" },
    untrained: { color: "#222", width: 1, dash: "dash" },
  };
  const DOUBLE_CLICK_MS = 400;
  const CONFIG = { displayModeBar: false, showTips: false, doubleClick: "autosize", doubleClickDelay: DOUBLE_CLICK_MS };

  // Plotly reads its text as HTML, so names are escaped.
  const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
  const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
  const shortCount = (count) => compact.format(count).replace("K", "k");

  function describe({ grid, timeline, metric }, row, column) {
    const [value, low, high] = [grid.values, grid.low, grid.high].map((table) => table?.[row][column] ?? null);
    return [
      `layer ${grid.layers[row]}, ${timeline.labels[column]}`,
      value === null ? "no score" : `${metric} ${value.toFixed(3)}`,
      low === null || high === null ? "no interval" : `${grid.error_label} ${low.toFixed(3)} to ${high.toFixed(3)}`,
    ];
  }
  const hoverText = (scene, row, column) => describe(scene, row, column).map(plain).join("<br>");

  function plot(id, { grid }, traces, xaxis, yaxis, more) {
    // Plotly measures its place only once, but the place changes when a neighbouring plot is hidden.
    const { clientWidth: width, clientHeight: height } = document.getElementById(id);
    const layout = {
      width,
      height,
      font: { family: "system-ui, sans-serif", color: "#1c1c1c" },
      margin: { l: 55, r: 20, t: 24, b: 110 },
      legend: { orientation: "h", yanchor: "top", y: -0.2 },
      showlegend: true,
      xaxis: { zeroline: false, ...xaxis, title: { ...xaxis.title, standoff: 6 } },
      yaxis: { zeroline: false, ...yaxis },
      // Plotly keeps the reader's zoom for as long as this stays the same.
      uirevision: JSON.stringify([grid.model, grid.task, grid.probe, grid.metric]),
      ...more,
    };
    return Plotly.react(id, traces, layout, CONFIG);
  }

  // The onsets that have a place in the grid: a row, and the columns of the estimate and of its interval's ends.
  function placedOnsets({ grid, timeline, onsets }) {
    const placed = [];
    for (const onset of onsets.filter((each) => each.checkpoints)) {
      const [low, at, high] = onset.checkpoints.map((name) => timeline.checkpoints.indexOf(name));
      const row = grid.layers.indexOf(onset.layer);
      if (Math.min(low, at, high, row) >= 0) placed.push({ name: `${onset.word} (layer ${onset.layer})`, row, low, at, high });
    }
    return placed;
  }

  // A verdict without a time, such as "never found", is written above the plot.
  function verdictNotes({ onsets }) {
    const above = { xref: "paper", yref: "paper", x: 0, y: 1, xanchor: "left", yanchor: "bottom", showarrow: false };
    return onsets.filter((onset) => !onset.checkpoints).map((onset) => ({ ...above, text: onset.word }));
  }

  // Each row or column is a category, so that the ticks follow a zoom.
  function cellAxis(title, names) {
    return { title: { text: title }, type: "category", labelalias: { ...names }, nticks: 8, showgrid: false };
  }

  function drawHeatMap(scene) {
    const { grid, timeline, row, column } = scene;
    const { low, high, by_bits: byBits, ticks } = grid.colours;
    const shade = (value) => (byBits && value !== null ? -1 / Math.max(value, low) : value);
    const trace = {
      type: "heatmap",
      x: [...timeline.times.keys()].map(String),
      y: [...grid.layers.keys()].map(String),
      z: grid.values.map((values) => values.map(shade)),
      zmin: shade(low),
      zmax: shade(high),
      text: grid.values.map((values, r) => values.map((_, c) => hoverText(scene, r, c))),
      hoverinfo: "text",
      colorscale: "Viridis",
      colorbar: { thickness: 12, title: { text: plain(scene.metric), side: "right" } },
    };
    if (byBits) Object.assign(trace.colorbar, { tickvals: ticks.map(shade), ticktext: ticks.map(String) });

    const outline = { type: "rect", line: { color: "#a50f15", width: 1.5 } };
    const shapes = [
      { ...outline, xref: "paper", x0: 0, x1: 1, y0: row - 0.5, y1: row + 0.5 },
      { ...outline, yref: "paper", y0: 0, y1: 1, x0: column - 0.5, x1: column + 0.5 },
    ];
    for (const onset of placedOnsets(scene)) {
      const span = { type: "line", x0: onset.low, x1: onset.high, y0: onset.row, y1: onset.row };
      const dot = { type: "circle", xsizemode: "pixel", ysizemode: "pixel", x0: -5, x1: 5, y0: -5, y1: 5 };
      // The white edge keeps the mark visible on every colour.
      shapes.push(
        { ...span, line: { color: "#fff", width: 5 } },
        { ...span, line: { color: ORANGE, width: 3 }, name: "95% interval", showlegend: true },
        { ...dot, xanchor: onset.at, yanchor: onset.row, fillcolor: ORANGE, line: { color: "#fff", width: 1.5 }, name: onset.name, showlegend: true },
      );
    }
    const xaxis = cellAxis(`${timeline.unit} (not to scale)`, timeline.times.map(shortCount));
    const yaxis = cellAxis("layer", grid.layers.map(String));
    return plot("heat-map", scene, [trace], xaxis, yaxis, { shapes, annotations: verdictNotes(scene), plot_bgcolor: "#d9d9d9" });
  }

  // `cells` holds the row and column of each x.
  function drawCurve(id, scene, x, cells, xaxis, more) {
    const { grid } = scene;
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
      if (y.some((level) => level !== null)) traces.push({ ...quiet, y, line, name: plain(scene.references[name]) });
    }
    const text = cells.map((cell) => hoverText(scene, ...cell));
    const marker = { color: BLUE, size: x.length > 40 ? 3 : 6 };
    traces.push({ x, y: read(grid.values), text, hoverinfo: "text", mode: "lines+markers", marker, showlegend: false });
    const yaxis = { title: { text: plain(scene.metric) }, autorangeoptions: { include: grid.lowest_top } };
    return plot(id, scene, traces, xaxis, yaxis, { hovermode: "x", ...more });
  }

  // The axis of training time, and where each checkpoint lies on it.
  function timeAxis({ times, unit, log_ticks: ticks }) {
    if (!ticks.length) return [{ title: { text: unit }, type: "linear", exponentformat: "B" }, times];
    // Zero has no logarithm: it sits a short way before the first trained checkpoint.
    const start = times.find((time) => time > 0) ?? 1;
    const place = (time) => time || start / 4;
    const marks = times[0] ? ticks : [0, ...ticks];
    const axis = { title: { text: `${unit} (log)` }, type: "log", tickvals: marks.map(place), ticktext: marks.map(shortCount) };
    return [axis, times.map(place)];
  }

  function drawLayer(scene) {
    const [xaxis, x] = timeAxis(scene.timeline);
    const shapes = [];
    for (const onset of placedOnsets(scene)) {
      const upright = { yref: "paper", y0: 0, y1: 1, layer: "below" };
      shapes.push(
        { ...upright, type: "rect", x0: x[onset.low], x1: x[onset.high], fillcolor: `${ORANGE}26`, line: { width: 0 } },
        { ...upright, type: "line", x0: x[onset.at], x1: x[onset.at], line: { color: ORANGE, width: 2 }, name: onset.name, showlegend: true },
      );
    }
    const cells = x.map((_, column) => [scene.row, column]);
    return drawCurve("layer-curve", scene, x, cells, xaxis, { shapes, annotations: verdictNotes(scene) });
  }

  function drawCheckpoint(scene) {
    const { layers } = scene.grid;
    const xaxis = { title: { text: "layer" }, dtick: Math.ceil(layers.at(-1) / 12) || 1 };
    return drawCurve("checkpoint-curve", scene, layers, layers.map((_, row) => [row, scene.column]), xaxis);
  }

  // Plotly reports both halves of a double-click as clicks, so a click counts only if no second one follows it.
  function onCellClick(choose) {
    const heatMap = document.getElementById("heat-map");
    let waiting = null;
    let isSecond = false;
    heatMap.addEventListener("pointerdown", () => {
      isSecond = waiting !== null;
      clearTimeout(waiting);
      waiting = null;
    });
    heatMap.on("plotly_click", ({ points: [cell] }) => {
      if (isSecond) return;
      waiting = setTimeout(() => {
        waiting = null;
        choose(Number(cell.y), Number(cell.x));
      }, DOUBLE_CLICK_MS);
    });
  }

  const draw = (scene) => Promise.all([drawHeatMap(scene), drawLayer(scene), drawCheckpoint(scene)]);
  return { describe, draw, onCellClick };
})();
