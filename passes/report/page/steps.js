const rangeText = (range) => `${short(range.min)} to ${short(range.max)}`;
const valueCount = (histogram) => sum(histogram.counts) + histogram.zeros;
const clippedShare = ({ histogram, range }) => (histogram && range ? histogram.clipped / valueCount(histogram) : null);

function showDetail(index) {
  const step = steps[index];
  const { histogram, range } = step;
  const error = (db) => db !== null && [errorChip(db), db < IDENTICAL_DB && ` ${relativeError(db)} error`];
  fill(byId("detail"),
    html("h3", {}, step.name),
    html("p", { class: "muted" }, `${opsOf(step)} → ${step.type}`),
    definitions([
      ["Precision", precisionOf(step).label + (step.reason ? `: ${step.reason}` : "")],
      ["Own", error(step.own_sqnr_db)],
      ["Accumulated", error(step.accumulated_sqnr_db)],
      ["Alone", step.alone_sqnr_db !== null && [errorChip(step.alone_sqnr_db), " at the outputs"]],
      ["Multiply-adds", step.multiply_adds > 0 && step.multiply_adds.toLocaleString("en")],
      ["Range", range && `${rangeText(range)}, ${range.source}`],
      ["Step size", range && `${short(range.scale)}, zero at code ${range.zero_point}`],
      ["Clipped", range && histogram && `${percent(clippedShare(step))} of values`],
    ]),
    histogram && [histogramChart(step, Math.min(byId("detail").clientWidth, 520), 130, true), html("p", { class: "hint" },
      `Float values, on a logarithmic count; ${percent(histogram.zeros / valueCount(histogram))} are zero and left out. `,
      range ? "The frame is the chosen range." : "This result is not rounded.")]);
}

const STEP_COLUMNS = [
  { label: "Step", key: (step, index) => index,
    cell: (step, index) => [stepLink(index), html("div", { class: "muted" }, opsOf(step))] },
  { label: "Precision", class: "wide-only", key: (step) => step.precision,
    cell: (step) => swatch({ ...precisionOf(step), label: precisionOf(step).label.split(",")[0] }) },
  { label: "Own", key: (step) => step.own_sqnr_db, cell: (step) => errorChip(step.own_sqnr_db) },
  { label: "Accumulated", key: (step) => step.accumulated_sqnr_db, cell: (step) => errorChip(step.accumulated_sqnr_db) },
  { label: "Values and range", class: "roomy-only", cell: (step) => step.histogram && histogramChart(step, 160, 34, false) },
  { label: "Range", class: "wide-only tight", key: (step) => step.range && step.range.min - step.range.max,
    cell: (step) => step.range && rangeText(step.range) },
  { label: "Clipped", class: "wide-only tight", key: (step) => (clippedShare(step) === null ? null : -clippedShare(step)),
    cell: (step) => clippedShare(step) !== null && percent(clippedShare(step)) },
];

function showStepTable() {
  const FIRST_ROWS = 12;
  const MORE_ROWS = 200;
  let order = STEP_COLUMNS[report.measurement.samples > 0 ? 2 : 0];
  let limit = FIRST_ROWS;
  const compare = (a, b) => {
    const [x, y] = [order.key(steps[a], a), order.key(steps[b], b)];
    return (x === null) - (y === null) || (x < y ? -1 : x > y ? 1 : 0);
  };
  const heading = (column) => html("th", { class: column.class ?? null, "aria-sort": column === order ? "ascending" : null },
    column.key ? html("button", { onclick: () => draw((order = column)) }, column.label, column === order && " ↓") : column.label);
  const row = (index) => html("tr", { "data-index": index, onclick: () => showStep(index) },
    STEP_COLUMNS.map((column) => html("td", { class: column.class ?? null }, column.cell(steps[index], index))));
  const mark = () => {
    for (const each of byId("steps").querySelectorAll("tbody tr")) {
      each.classList.toggle("selected", Number(each.dataset.index) === selection.index);
    }
  };
  function draw() {
    const wanted = byId("filter").value.toLowerCase();
    const matches = (step) => wanted === "" ? byId("all-steps").checked || addsError(step) :
      [step, ...step.nodes].some(({ name, op }) => `${name} ${op ?? ""}`.toLowerCase().includes(wanted));
    const found = [...steps.keys()].filter((index) => matches(steps[index])).sort(compare);
    fill(byId("steps"), found.length === 0 ? html("p", { class: "muted" }, "No step matches.") :
      html("table", {}, html("thead", {}, html("tr", {}, STEP_COLUMNS.map(heading))), html("tbody", {}, found.slice(0, limit).map(row))),
    found.length > limit && html("button", { class: "link more", onclick: () => draw((limit += MORE_ROWS)) },
      `Show more (${limit} of ${found.length.toLocaleString("en")})`));
    mark();
  }
  byId("filter").oninput = byId("all-steps").onchange = draw;
  selection.listeners.push(mark);
  draw();
}

// By reason, with the most work first.
function showFloatSteps() {
  const groups = new Map();
  steps.forEach((step, index) => {
    if (step.precision !== "float") return;
    const key = `${step.nodes[0].op} ${step.reason}`;
    if (!groups.has(key)) groups.set(key, { op: step.nodes[0].op, reason: step.reason, indices: [], work: 0 });
    groups.get(key).indices.push(index);
    groups.get(key).work += step.multiply_adds;
  });
  const total = sum(steps.map((step) => step.multiply_adds));
  const names = (indices) => indices.length === 1 ? stepLink(indices[0]) : html("details", {
    ontoggle: ({ target }) => fill(target.lastChild, indices.map((index) => html("li", {}, stepLink(index)))),
  }, html("summary", {}, counted(indices.length, "step")), html("ul"));
  const rows = [...groups.values()].sort((a, b) => b.work - a.work).map(({ op, reason, indices, work }) =>
    html("tr", {}, html("td", { class: "tight roomy-only" }, op), html("td", {}, names(indices)), html("td", {}, reason),
      html("td", { class: "tight roomy-only" }, work > 0 && percent(work / total))));
  fill(byId("floats"), rows.length === 0 ? html("p", { class: "muted" }, "Nothing: every step runs in integers.") :
    html("table", {}, html("tr", {}, html("th", { class: "roomy-only" }, "Op"), html("th", {}, "Where"), html("th", {}, "Why"),
      html("th", { class: "roomy-only" }, "Multiply-adds")), rows));
}
