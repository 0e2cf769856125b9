// The float values of a step over its chosen range. Heights are logarithmic, or outliers would not show.
function histogramChart({ histogram, range }, width, height, hasAxis) {
  const { min, max, counts } = histogram;
  const floor = hasAxis ? height - 16 : height;
  const xOf = (value) => 1 + ((value - min) / (max - min)) * (width - 2);
  const bin = (max - min) / counts.length;
  const tallest = Math.log1p(Math.max(...counts, 1));
  const paths = { bars: "", cut: "" };
  counts.forEach((count, i) => {
    if (count === 0) return;
    const centre = min + (i + 0.5) * bin;
    const top = floor - (Math.log1p(count) / tallest) * (floor - 3);
    paths[range && (centre < range.min || centre > range.max) ? "cut" : "bars"] +=
      `M${xOf(centre - bin / 2).toFixed(1)} ${floor}V${top.toFixed(1)}H${xOf(centre + bin / 2).toFixed(1)}V${floor}z`;
  });
  const tick = (value, anchor) => svg("text", { x: xOf(value), y: height - 2, "text-anchor": anchor }, short(value));
  return svg("svg", { class: "chart histogram", width, height, role: "img", "aria-label": `Values from ${short(min)} to ${short(max)}` },
    range && svg("rect", { class: "band", x: xOf(range.min), y: 0.5, width: xOf(range.max) - xOf(range.min), height: floor - 1 }),
    Object.entries(paths).map(([name, d]) => svg("path", { class: name, d })),
    hasAxis && [tick(min, "start"), tick(max, "end"), xOf(0) > 50 && xOf(0) < width - 50 && tick(0, "middle")]);
}

// Own and accumulated error in the order of execution, with more error higher up.
function drawProfile(element, width) {
  const isFigure = (db) => db !== null && db < IDENTICAL_DB;
  const shown = [...steps.keys()].filter((i) => isFigure(steps[i].own_sqnr_db) || isFigure(steps[i].accumulated_sqnr_db));
  if (shown.length === 0) return () => {};
  const figures = shown.flatMap((i) => [steps[i].own_sqnr_db, steps[i].accumulated_sqnr_db]).filter(isFigure);
  const worst = clamp(Math.floor(figures.reduce((a, b) => Math.min(a, b)) / 10) * 10, -20, 50);
  const best = clamp(Math.ceil(figures.reduce((a, b) => Math.max(a, b)) / 10 + 0.2) * 10, worst + 10, 70);
  const [left, top, floor] = [46, 8, 188];
  const pitch = (width - left) / shown.length;
  const xOf = (position) => left + (position + 0.5) * pitch;
  const yOf = (db) => top + ((clamp(db, worst, best) - worst) / (best - worst)) * (floor - top);

  const rules = [];
  for (let db = worst; db <= best; db += 10) {
    rules.push(svg("line", { class: "rule", x1: left, x2: width, y1: yOf(db), y2: yOf(db) }),
      svg("text", { x: left - 6, y: yOf(db) + 4, "text-anchor": "end" }, `${db} dB`));
  }
  // Where steps share a pixel, the worst of them is drawn and selected.
  const perBar = Math.ceil(1.5 / pitch);
  const ownOf = (position) => steps[shown[position]].own_sqnr_db ?? IDENTICAL_DB;
  const worstOfBar = (first) => {
    let found = first;
    for (let i = first; i < Math.min(first + perBar, shown.length); ++i) found = ownOf(i) < ownOf(found) ? i : found;
    return found;
  };
  const bars = [];
  const barWidth = clamp(pitch * perBar * 0.75, 1.5, 26);
  for (let first = 0; first < shown.length; first += perBar) {
    const position = worstOfBar(first);
    const db = ownOf(position);
    if (!isFigure(db)) continue;
    // The palest colours would vanish on the page.
    bars.push(svg("rect", { x: xOf(position) - barWidth / 2, y: yOf(db), width: barWidth, height: floor - yOf(db),
      fill: errorLook(Math.min(db, 40)).fill }, svg("title", {}, `${steps[shown[position]].name}: ${decibels(db)}`)));
  }
  const points = shown.map((index, position) => [position, steps[index].accumulated_sqnr_db])
    .filter(([, db]) => isFigure(db)).map(([position, db]) => `${xOf(position).toFixed(1)},${yOf(db).toFixed(1)}`);
  const cursor = svg("line", { class: "cursor", y1: top, y2: floor });
  const onclick = (event) => {
    const position = (event.clientX - event.currentTarget.getBoundingClientRect().left - left) / pitch;
    showStep(shown[worstOfBar(Math.floor(clamp(position, 0, shown.length - 1) / perBar) * perBar)]);
  };
  fill(element,
    html("div", { class: "legend" }, swatch({ label: "own error", fill: errorLook(33).fill }),
      swatch({ label: "accumulated error", fill: "var(--accent)" }), "taller is more error"),
    svg("svg", { class: "chart", width, height: floor + 18, role: "img", "aria-label": "Error by step", onclick },
      rules, bars, svg("polyline", { class: "trace", points: points.join(" ") }), cursor,
      svg("text", { x: left, y: floor + 15 }, "input"), svg("text", { x: width, y: floor + 15, "text-anchor": "end" }, "output")));
  return (index) => {
    const position = shown.indexOf(index);
    furnish(cursor, { x1: xOf(position), x2: xOf(position), display: position < 0 ? "none" : "inline" }, []);
  };
}

function showProfile() {
  const { samples, skipped } = report.measurement;
  const isTrained = steps.some((step) => step.range?.source === "learned");
  fill(byId("measurement"), samples === 0 ? `No layer was measured: ${skipped}.` :
    "Own error is what a step adds by rounding its weights and its result. Accumulated error is how far its result " +
    `is from the float model's. Measured on ${samples} of the ${report.verification.source}.` +
    (report.settings.target === "eightbit" || report.settings.target === "fake-quant" ? "" :
      " These are figures of the fake-quant graph; the target's own arithmetic, which the verdict covers, can add to them.") +
    (isTrained ? " Float here means the trained weights and clipping without any rounding. Training has adapted " +
      "to the rounding, so this error need not cost accuracy." : ""));
  let point;
  drawToWidth(byId("profile"), (width) => (point = drawProfile(byId("profile"), width))(selection.index));
  selection.listeners.push((index) => point(index));
}
