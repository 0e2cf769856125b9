// Text from the report enters the page only through append(), which never reads it as markup.

const report = JSON.parse(document.getElementById("report").textContent);
const steps = report.steps;
const IDENTICAL_DB = 200;

function byId(id) {
  return document.getElementById(id);
}

function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(2)) {
    if (child !== null && child !== undefined && child !== false) element.append(child);
  }
  return element;
}

function furnish(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== null) element.setAttribute(name, value);
  }
  return fill(element, ...children);
}

function html(tag, attributes = {}, ...children) {
  return furnish(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return furnish(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

// From [term, description] pairs; one without a description is left out.
function definitions(pairs) {
  return html("dl", {}, pairs.filter(([, text]) => text).map(([term, text]) => [html("dt", {}, term), html("dd", {}, text)]));
}

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const short = (number) => String(Number(number.toPrecision(3)));
const percent = (share) => `${Number((100 * share).toPrecision(2))}%`;
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const decibels = (db) => (db >= IDENTICAL_DB ? "exact" : `${db.toFixed(1)} dB`);
const relativeError = (db) => (db >= IDENTICAL_DB ? "0%" : db < -20 ? "over 1000%" : percent(10 ** (-db / 20)));
const bytes = (count) => (count < 1e6 ? `${(count / 1e3).toFixed(1)} kB` : `${(count / 1e6).toFixed(1)} MB`);
const opsOf = (step) => step.nodes.map((node) => node.op).join(" + ");
const addsError = (step) => step.layer || step.range !== null || step.own_sqnr_db !== null;

const BLANK = { fill: "var(--blank)", text: "var(--text)" };
const PRECISIONS = {
  integer: { label: "integer", fill: "#2f6fde", text: "#fff" },
  integer_dynamic: { label: "integer, range found at run time", fill: "#0d8577", text: "#fff" },
  float: { label: "float", fill: "#a347c9", text: "#fff" },
  none: { label: "no arithmetic", ...BLANK },
};

// A later release may add values.
function precisionOf(step) {
  return Object.hasOwn(PRECISIONS, step.precision) ? PRECISIONS[step.precision] : { label: step.precision, ...BLANK };
}

function swatch(look) {
  return html("span", { class: "tight" }, html("span", { class: "swatch", style: `background:${look.fill}` }), look.label);
}

// One scale for every report, darker with more error, so that it needs no sense of hue.
const RAMP = [[255, 251, 224], [254, 227, 145], [253, 168, 84], [222, 76, 45], [133, 15, 35]];
const RAMP_BEST_DB = 50;
const RAMP_WORST_DB = 10;

function errorLook(db) {
  if (db === null) return BLANK;
  const position = clamp((RAMP_BEST_DB - db) / (RAMP_BEST_DB - RAMP_WORST_DB), 0, 1) * (RAMP.length - 1);
  const stop = Math.min(Math.floor(position), RAMP.length - 2);
  const mixed = RAMP[stop].map((channel, i) => Math.round(channel + (RAMP[stop + 1][i] - channel) * (position - stop)));
  return { fill: `rgb(${mixed})`, text: position > 2.9 ? "#fff" : "#1b1410" };
}

function errorChip(db) {
  if (db === null) return html("span", { class: "chip muted" }, "–");
  const look = errorLook(db);
  return html("span", { class: "chip tight", style: `background:${look.fill};color:${look.text}` }, decibels(db));
}

// The step that the graph, the chart and the table all point at.
const selection = {
  index: -1,
  listeners: [],
  // `reveal` also moves the graph to the step.
  set(index, reveal = false) {
    this.index = index;
    for (const listener of this.listeners) listener(index, reveal);
  },
};

function showStep(index) {
  selection.set(index, true);
  byId("graph-section").scrollIntoView({ block: "nearest" });
}

function stepLink(index) {
  return html("button", { class: "link", onclick: () => showStep(index) }, steps[index].name);
}

// Draws now, and again whenever the element's width changes.
function drawToWidth(element, draw) {
  let width = null;
  const update = () => {
    if (element.clientWidth !== width) draw((width = element.clientWidth));
  };
  update();
  window.addEventListener("resize", update);
}
