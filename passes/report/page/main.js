function showVerdict() {
  const { status, message, worst_sqnr_db: worst, min_sqnr_db: limit } = report.verdict;
  const { samples, source, synthetic, comparisons } = report.verification;
  const doubts = comparisons.filter((comparison) => comparison.unverified).length;
  const where = `${samples} ${source}`;
  const texts = {
    passed: ["Passed", (worst === null ? `Compared with float on ${where}.` :
      `The worst output is ${worst >= IDENTICAL_DB ? "exact" : `at ${decibels(worst)}`} on ${where}; the limit is ${limit} dB.`) +
      (doubts > 0 ? ` ${doubts} of ${counted(comparisons.length, "comparison")} could not be verified.` : "") +
      (synthetic ? " Made-up input shows that the graph is wired right, not how accurate it is." : "")],
    failed: ["Failed", `${message?.replace(/^verification failed: /, "")} No model was written.`],
    unverified: ["Unverified", "The model was converted, but no comparison with float proves it right."],
  };
  const [word, sentence] = texts[status] ?? [status, message];
  byId("verdict").className = status;
  fill(byId("verdict"), html("strong", {}, word), " ", sentence);
  fill(byId("eyebrow"), `Quantization report · target ${report.settings.target}`);
  furnish(byId("source"), { title: report.source }, [report.source.split("/").filter(Boolean).slice(-2).join("/") || "Model"]);
  document.title = `${word}: ${report.source}`;
}

function showFigures() {
  const figure = (label, value, remark) => html("div", { class: "figure" }, label, html("b", {}, value), remark);
  const worst = report.verdict.worst_sqnr_db;
  const { float_bytes: before, result_bytes: after } = report.size;
  const { top1 } = report.verification;
  const layers = steps.filter((step) => step.layer);
  const integers = layers.filter((step) => step.precision !== "float");
  const work = (list) => sum(list.map((step) => step.multiply_adds));
  const share = work(integers) / work(steps);
  fill(byId("figures"),
    figure("Worst SQNR", worst === null ? "–" : decibels(worst),
      worst === null ? "not measured" : `${relativeError(worst)} error against float`),
    top1 && figure("Top-1 accuracy", `${top1.result_percent.toFixed(2)}%`, `${top1.float_percent.toFixed(2)}% in float`),
    figure("Size", bytes(after), `${before >= 1.1 * after ? `${(before / after).toFixed(1)}× smaller than ` : "from "}${bytes(before)} of float weights`),
    figure("Layers in integers", `${integers.length} of ${layers.length}`,
      work(steps) > 0 && `${Math.floor(1000 * share) / 10}% of the multiply-adds`));
}

function showOutputs() {
  const row = ({ name, sqnr_db: db, equal_share: equal, unverified }) => html("tr", {},
    html("td", {}, name, unverified && html("div", { class: "warning" }, `Unverified: ${unverified}`)),
    html("td", {}, errorChip(db)),
    html("td", { class: "tight" }, db !== null ? relativeError(db) : equal !== null && `${short(100 * equal)}% equal`));
  fill(byId("outputs"),
    html("table", {}, html("tr", {}, ["Tensor", "SQNR", "Error"].map((label) => html("th", {}, label))),
      report.verification.comparisons.map(row)),
    html("p", { class: "hint" }, "SQNR is the signal-to-quantization-noise ratio: 6 dB more is half the error. " +
      "The error is the root mean square of the difference from float, relative to that of the values."));
}

// Those with the most error of their own come first.
function stepsByOwnError() {
  const own = (index) => steps[index].own_sqnr_db ?? IDENTICAL_DB;
  return [...steps.keys()].filter((index) => own(index) < IDENTICAL_DB).sort((a, b) => own(a) - own(b));
}

function showCulprits() {
  const rows = stepsByOwnError().slice(0, 3).map((index) =>
    html("tr", {}, html("td", {}, stepLink(index)), html("td", { class: "tight" }, errorChip(steps[index].own_sqnr_db))));
  if (rows.length > 0) fill(byId("culprits"), html("h2", {}, "Steps that add the most error"), html("table", {}, rows));
}

function shellWord(word) {
  return /^[\w./:=,-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

function showAdvice() {
  const item = (advice) => html("li", {},
    advice.text.split("`").map((part, i) => (i % 2 === 1 ? html("code", {}, part) : part)),
    advice.id !== "keep_float" && advice.steps.map((index) => html("div", {}, stepLink(index))),
    advice.arguments.length > 0 && html("div", {}, html("code", { class: "flags" }, advice.arguments.map(shellWord).join(" "))));
  fill(byId("advice"), report.advice.length > 0 ? html("ol", {}, report.advice.map(item)) :
    html("p", { class: "muted" }, "Nothing: the error is low, and accuracy was measured on labelled samples."));
}

function showMethod() {
  const { settings, remarks } = report;
  const lines = (texts) => texts.length > 0 && texts.map((text) => html("div", {}, text));
  const tensors = (list) => lines(list.map(({ name, type }) => `${name} ${type}`));
  fill(byId("method"),
    definitions([
      ["Model", report.source],
      ["Inputs", tensors(report.inputs)],
      ["Outputs", tensors(report.outputs)],
      ["Settings", [`target ${settings.target}`, `effort ${settings.effort}`, `${settings.weight_bits}-bit weights`,
        settings.calibrated ? "calibrated" : "no calibration data", settings.all_integer && "all integer",
        ...settings.keep_float.map((pattern) => `keep ${pattern} in float`)].filter(Boolean).join(", ")],
      ["Refinements", report.refinements.join(", ")],
      ["Notes", lines(report.notes)],
      ["Version", `quantize ${report.quantize_version}, report schema ${report.schema_version}`],
    ]),
    remarks.length > 0 && html("details", {}, html("summary", {}, `${counted(remarks.length, "node")} that a pass left alone`),
      html("ul", {}, remarks.map(({ pass, node, reason }) => html("li", {}, `${pass} left ${node}: ${reason}`)))));
}

showVerdict();
showFigures();
showOutputs();
showCulprits();
showAdvice();
showProfile();
showStepTable();
showFloatSteps();
showMethod();
new GraphView(byId("graph"));
selection.listeners.push(showDetail);
if (steps.length > 0) selection.set(stepsByOwnError()[0] ?? 0);
