"use strict";

const { models, sections } = JSON.parse(document.getElementById("data").textContent);
const INK = "#1b2733";
const GRID = "#edf0f4";
// A long view opens on its last points: two weeks of them, if they are hours.
const FIRST_POINTS = 336;
// A line breaks where points lie so many usual steps apart. A weekend without rows is three.
const GAP_STEPS = 3.5;
const CONFIG = { responsive: true, displayModeBar: false, doubleClick: "autosize" };

// Plotly reads a subset of HTML in labels, and turns these entities back into characters.
function literal(text) {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

function unpacked(text) {
  return new Float64Array(Uint8Array.from(atob(text), (each) => each.charCodeAt(0)).buffer);
}

function layout(xaxis, yaxis) {
  const axis = { gridcolor: GRID, zerolinecolor: "#c3ccd6", automargin: true };
  return {
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: "#4a5764" },
    margin: { l: 10, r: 10, t: 10, b: 10 },
    legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom", traceorder: "normal" },
    hovermode: "x unified",
    hoverlabel: { namelength: -1 },
    xaxis: { ...axis, ...xaxis },
    yaxis: { ...axis, hoverformat: ",.5~r", exponentformat: "none", ...yaxis },
  };
}

function modelTrace(model, x, y) {
  const { name, colour } = models[model];
  return { x, y, name: literal(name), line: { color: colour, width: 1.8 }, marker: { color: colour } };
}

// The positions of the points, with -1 wherever a line should break.
function withBreaks(x) {
  const gaps = x.slice(1).map((each, at) => each - x[at]);
  const usual = gaps.slice().sort()[gaps.length >> 1];
  return Array.from(x).flatMap((_, at) => (gaps[at] > GAP_STEPS * usual ? [at, -1] : [at]));
}

// A closed outline for each unbroken stretch, since a fill would bridge the gaps.
function outline(x, low, high) {
  const path = { x: [], y: [] };
  let stretch = [];
  for (let at = 0; at <= x.length; at++) {
    if (Number.isFinite(low[at])) {
      stretch.push(at);
    } else if (stretch.length) {
      for (const each of stretch) path.x.push(x[each]), path.y.push(high[each]);
      for (const each of stretch.reverse()) path.x.push(x[each]), path.y.push(low[each]);
      path.x.push(null), path.y.push(null);
      stretch = [];
    }
  }
  return path;
}

// Plotly sizes the vertical axis by all points, so one peak would flatten every other week.
function fitHeight(plot) {
  const [begin, end] = plot.layout.xaxis.range;
  let [low, high] = [Infinity, -Infinity];
  for (const { x, y } of plot.data.filter((trace) => trace.visible !== "legendonly")) {
    y.forEach((value, at) => {
      if (Number.isFinite(value) && x[at] >= begin && x[at] <= end) {
        [low, high] = [Math.min(low, value), Math.max(high, value)];
      }
    });
  }
  const margin = 0.05 * (high - low);
  if (low < high) Plotly.relayout(plot, { "yaxis.range": [low - margin, high + margin] });
}

async function drawView(element, section, view) {
  // Times are those of the data's clock. As text, they do not move with the reader's time zone.
  const place = (x) => (view.dated ? new Date(x).toISOString().replace("T", " ").slice(0, -1) : x);
  const times = unpacked(view.x);
  const points = withBreaks(times);
  const x = points.map((at) => (at < 0 ? null : place(times[at])));
  const [actual, ...lines] = view.values.map(unpacked).map((y) => points.map((at) => y[at] ?? NaN));
  const mode = times.length < 40 ? "lines+markers" : "lines";
  const traces = models.map((_, model) => ({
    ...modelTrace(model, x, lines[model]),
    mode,
    visible: section.shown.includes(model) || "legendonly",
  }));
  traces.push({ x, y: actual, mode, name: "actual", legendrank: 1, line: { color: INK, width: 1.4 } });
  if (view.band) {
    traces.unshift({
      ...outline(x, ...lines.slice(-2)),
      name: literal(view.band),
      mode: "none",
      fill: "toself",
      fillcolor: `${models[section.shown[0]].colour}2b`,
      hoverinfo: "skip",
      legendrank: 2000,
    });
  }
  const xaxis = { type: view.dated ? "date" : "linear" };
  const shapes = [];
  if (view.focus) {
    const [x0, x1] = view.focus.map(place);
    const line = { color: "#e69f0066", width: 2 };
    shapes.push({ x0, x1, yref: "paper", y0: 0, y1: 1, fillcolor: "#e69f0018", line, layer: "below" });
  } else if (times.length > 2 * FIRST_POINTS) {
    xaxis.rangeslider = { thickness: 0.1, yaxis: { rangemode: "auto" } };
    xaxis.range = [times.at(-FIRST_POINTS), times.at(-1)].map(place);
  }
  const yaxis = { title: { text: literal(section.target), standoff: 12 }, fixedrange: true };
  element.querySelector(".thinned").textContent =
    view.run > 1 ? `Each point is the mean of ${view.run.toLocaleString("en")} rows.` : "";
  const plot = element.querySelector(".view");
  await Plotly.newPlot(plot, traces, { ...layout(xaxis, yaxis), shapes }, CONFIG);
  plot.on("plotly_relayout", (change) => "yaxis.range" in change || fitHeight(plot));
  plot.on("plotly_restyle", () => fitHeight(plot));
  fitHeight(plot);
}

function drawPlot(element, { kind, x, labels, lines }) {
  const style = kind === "bar" ? { type: "bar" } : { mode: x.length > 50 ? "lines" : "lines+markers" };
  const traces = lines.map(([model, y]) => ({ ...modelTrace(model, x, unpacked(y)), ...style }));
  const [xaxis, yaxis] = labels.map((text) => ({ title: { text }, fixedrange: true }));
  yaxis.rangemode = "tozero";
  if (kind === "bar") {
    const labelalias = Object.fromEntries(x.map((label) => [label, label.replace(" ", "<br>")]));
    Object.assign(xaxis, { type: "category", tickangle: 0, labelalias });
  }
  if (kind === "line" && x.length < 8) xaxis.tickvals = x;
  if (kind === "calibration") {
    const line = { color: "#77828f", dash: "dot", width: 1 };
    traces.unshift({ x: [0, 100], y: [0, 100], mode: "lines", name: "ideal", line, hoverinfo: "skip" });
    for (const axis of [xaxis, yaxis]) Object.assign(axis, { range: [-2, 102], ticksuffix: "%" });
  }
  return Plotly.newPlot(element, traces, { ...layout(xaxis, yaxis), showlegend: true }, CONFIG);
}

// A section is drawn when it is first shown, because Plotly cannot measure a hidden one.
function draw(element, section) {
  const choice = element.querySelector("select");
  choice.onchange = () => drawView(element, section, section.views[choice.selectedIndex]);
  for (const button of element.querySelectorAll("[data-view]")) {
    button.onclick = () => {
      choice.selectedIndex = Number(button.dataset.view);
      choice.onchange();
      element.querySelector(".timeline").scrollIntoView({ behavior: "smooth", block: "center" });
    };
  }
  choice.onchange();
  for (const plot of element.querySelectorAll(".plot")) drawPlot(plot, section.plots[plot.dataset.plot]);
}

const target = document.getElementById("target");
target.onchange = () => {
  document.querySelectorAll("section").forEach((element, at) => {
    element.hidden = at !== target.selectedIndex;
    if (!element.hidden && !element.querySelector(".js-plotly-plot")) draw(element, sections[at]);
  });
};
target.onchange();
