// The explorer's menus, and their place in the page's address and history. A view is a choice in each menu.
"use strict";
(() => {
  const byId = (id) => document.getElementById(id);
  const data = JSON.parse(byId("explorer-data").textContent);
  const GRID_CHOICES = ["model", "task", "probe", "metric"];
  const CHOICES = [...GRID_CHOICES, "layer", "checkpoint"];
  const LINK = "#explorer?";
  const LONGEST_OPTION = 36; // characters that fit a phone
  const OPTION_START = 12;
  const labels = Object.fromEntries(GRID_CHOICES.map((choice) => [choice, new Map(data.labels[choice])]));

  let view; // what is shown
  let scene;
  let picked = {}; // the reader's own choices, remembered even while a menu lacks them

  // A menu cannot wrap. A long text keeps its start, and its end or else the place where it differs from the others.
  function shortened(texts) {
    const room = LONGEST_OPTION - OPTION_START - 2;
    function cut(text, from) {
      if (text.length <= LONGEST_OPTION) return text;
      const start = Math.min(from, text.length - room);
      return `${text.slice(0, OPTION_START)}…${text.slice(start, start + room)}${start + room < text.length ? "…" : ""}`;
    }
    const twins = (short, index) => texts.filter((_, other) => other !== index && short[other] === short[index]);
    const ends = texts.map((text) => cut(text, Infinity));
    const middles = texts.map((text, index) => {
      const differences = twins(ends, index).map((twin) => text.split("").findIndex((letter, at) => letter !== twin[at]));
      return differences.length ? cut(text, Math.max(OPTION_START, Math.max(...differences) - room / 2)) : ends[index];
    });
    return middles.map((short, index) => (twins(middles, index).length ? texts[index] : short));
  }

  // Fill a menu, and select the first of the `wanted` names that it has.
  function offer(choice, names, texts, wanted) {
    view[choice] = wanted.find((name) => names.includes(name)) ?? names[0];
    const options = shortened(texts).map((text, index) => {
      const option = new Option(text, names[index], false, names[index] === view[choice]);
      option.title = texts[index];
      return option;
    });
    byId(`choose-${choice}`).replaceChildren(...options);
    return names.indexOf(view[choice]);
  }

  // An intervention's verdict without a time has no region or head, and holds for all of them.
  function belongsTo(grid, onset) {
    const within = onset.analysis && onset.probe === onset.analysis ? "analysis" : "probe";
    return ["model", "task", within].every((key) => onset[key] === grid[key]);
  }

  // Each menu offers what has results, given the menus before it.
  function fillMenus(wanted) {
    view = {};
    let grids = data.grids;
    for (const choice of GRID_CHOICES) {
      const names = [...new Set(grids.map((each) => each[choice]))];
      const texts = names.map((name) => labels[choice].get(name));
      offer(choice, names, texts, choice === "metric" ? [wanted.metric, data.metric] : [wanted[choice]]);
      grids = grids.filter((each) => each[choice] === view[choice]);
    }
    const [grid] = grids;
    const timeline = data.timelines.find((each) => each.model === grid.model);
    const last = Math.max(...grid.values.map((row) => row.findLastIndex((value) => value !== null)));
    const finals = grid.values.map((row) => row[last] ?? -Infinity);
    const layers = grid.layers.map(String);
    scene = {
      grid,
      timeline,
      onsets: data.onsets.filter((onset) => belongsTo(grid, onset)),
      row: offer("layer", layers, layers, [wanted.layer, layers[finals.indexOf(Math.max(...finals))]]),
      column: offer("checkpoint", timeline.checkpoints, timeline.labels, [wanted.checkpoint, timeline.checkpoints[last]]),
      metric: labels.metric.get(grid.metric),
      references: data.references,
    };
  }

  async function draw() {
    const { grid, timeline, onsets, row, column } = scene;
    const [model, task, probe] = GRID_CHOICES.map((choice) => labels[choice].get(view[choice]));
    byId("explorer-plots").ariaBusy = "true";
    byId("chosen-cell").textContent = explorerPlots.describe(scene, row, column).join("; ");
    byId("chosen-onset").textContent = onsets.map((onset) => onset.sentence).join(" ");
    // The titles are the page's and not Plotly's, which cannot wrap them.
    byId("heat-map-title").textContent = `${model}, ${task}, ${grid.title ?? `probe ${probe}`}`;
    byId("layer-curve-title").textContent = `Layer ${view.layer} over training`;
    byId("checkpoint-curve-title").textContent = `Layers at ${timeline.labels[column]}`;
    // A curve needs two points.
    byId("layer-curve").parentElement.hidden = timeline.times.length === 1;
    byId("checkpoint-curve").parentElement.hidden = grid.layers.length === 1;
    await explorerPlots.draw(scene);
    byId("explorer-plots").ariaBusy = "false";
  }

  function pick(choices) {
    Object.assign(picked, choices);
    // Another model, task or probe starts at its own best layer, unless the reader has picked one.
    const { model, task, probe } = view;
    const isOtherGrid = "model" in choices || "task" in choices || "probe" in choices;
    fillMenus(isOtherGrid ? { model, task, probe, ...picked } : { ...view, ...choices });
    history.replaceState(view, "", LINK + new URLSearchParams(view));
    draw();
  }

  function goToExplorer() {
    byId("explorer").focus({ preventScroll: true });
    byId("explorer").scrollIntoView();
  }

  // Every entry in the history stores its view, including one whose address names another part of the page.
  function followHistory() {
    const isLink = !history.state && location.hash.startsWith(LINK);
    const wanted = isLink ? Object.fromEntries(new URLSearchParams(location.hash.slice(LINK.length))) : history.state;
    if (isLink) goToExplorer();
    if (wanted) picked = {};
    fillMenus(wanted ?? view ?? data.opening);
    history.replaceState(view, "");
    return draw();
  }

  for (const choice of CHOICES) {
    byId(`choose-${choice}`).addEventListener("change", (event) => pick({ [choice]: event.target.value }));
  }
  // A link to the present address makes no new entry in the history.
  for (const link of document.querySelectorAll(".explore a")) {
    link.addEventListener("click", () => {
      if (link.hash === location.hash) goToExplorer();
    });
  }
  addEventListener("resize", draw);
  addEventListener("popstate", followHistory);
  followHistory().then(() => {
    explorerPlots.onCellClick((row, column) => {
      pick({ layer: String(scene.grid.layers[row]), checkpoint: scene.timeline.checkpoints[column] });
    });
    performance.mark("explorer-ready");
  });
})();
