const COLOURINGS = [
  { label: "Own error", field: "own_sqnr_db" },
  { label: "Accumulated", field: "accumulated_sqnr_db" },
  { label: "Precision", field: null },
];
const LEGIBLE_SCALE = 0.5;
const MOST_SCALE = 3;
const MARGIN = 14;

class GraphView {
  constructor(element) {
    this.element = element;
    this.placed = placeSteps();
    element.classList.toggle("few", steps.length <= 20);
    this.colouring = COLOURINGS[report.measurement.samples > 0 ? 0 : 2];
    this.listenToPointers();
    this.listenToControls();
    drawToWidth(element, () => this.draw());
    selection.listeners.push((index, reveal) => this.point(index, reveal));
  }

  get size() {
    return { width: this.element.clientWidth, height: this.element.clientHeight };
  }

  draw() {
    const layout = (this.layout = layOut(this.placed, this.size.width - 2 * MARGIN, this.size.height - 6 * MARGIN));
    this.boxes = layout.boxes.map((box, index) =>
      svg("rect", { class: "box", ...box, ...BOX, rx: 5, "data-index": index }, svg("title", {}, steps[index].name)));
    const stripes = layout.boxes.map((box, index) =>
      svg("rect", { class: "stripe", ...box, width: 9, height: BOX.height, rx: 3, fill: precisionOf(steps[index]).fill }));
    this.labels = svg("g");
    this.cursor = svg("rect", { class: "cursor", width: BOX.width + 6, height: BOX.height + 6, rx: 7, display: "none" });
    this.scene = svg("g", { id: "scene" }, svg("path", { class: "edge", d: layout.edges }),
      svg("path", { class: "edge back", d: layout.backEdges }), this.boxes, stripes, this.labels, this.cursor);
    fill(this.element, this.scene);
    this.fit();
    this.colour(this.colouring);
    if (selection.index >= 0) this.point(selection.index, false);
  }

  lookOf(step) {
    return this.colouring.field ? errorLook(step[this.colouring.field]) : precisionOf(step);
  }

  colour(colouring) {
    this.colouring = colouring;
    this.boxes.forEach((box, index) => box.setAttribute("fill", this.lookOf(steps[index]).fill));
    this.drawLabels();
    [...byId("colouring").children].forEach((button, i) => button.setAttribute("aria-pressed", COLOURINGS[i] === colouring));
    const gradient = `background:linear-gradient(90deg,${RAMP.map((stop) => `rgb(${stop})`)})`;
    const present = Object.keys(PRECISIONS).filter((key) => key !== "none" && steps.some((step) => step.precision === key));
    fill(byId("legend"), present.map((key) => swatch(PRECISIONS[key])), colouring.field !== null &&
      html("span", { class: "tight" }, `${RAMP_BEST_DB} dB`, html("span", { class: "ramp", style: gradient }),
        `${RAMP_WORST_DB} dB, more error`));
  }

  // Only those in sight, so that a model of any size stays quick to move.
  drawLabels() {
    const { x, y, scale } = this.view;
    const { width, height } = this.size;
    const labels = [];
    for (const [index, box] of scale < LEGIBLE_SCALE ? [] : this.layout.boxes.entries()) {
      const [left, top] = [x + box.x * scale, y + box.y * scale];
      if (left > width || top > height || left < -BOX.width * scale || top < -BOX.height * scale) continue;
      const step = steps[index];
      const db = this.colouring.field ? step[this.colouring.field] : null;
      const name = [...step.name];
      const core = step.layer ? null : step.nodes.filter((node) => !/^(Relu|ClipByValue)/.test(node.op)).at(-1);
      const op = (core ?? step.nodes[0]).op.replace(/Conv2dNative$|V\d$/, "");
      const room = db === null ? 18 : 11;
      labels.push(svg("g", { transform: `translate(${box.x} ${box.y})`, fill: this.lookOf(step).text },
        svg("text", { x: 14, y: 17, "font-weight": 600 }, op.length > room ? `${op.slice(0, room - 1)}…` : op),
        db !== null && svg("text", { x: BOX.width - 5, y: 17, "text-anchor": "end" }, db < IDENTICAL_DB ? `${Math.round(db)} dB` : "exact"),
        svg("text", { x: 14, y: 33 }, name.length > 18 ? `…${name.slice(-17).join("")}` : step.name)));
    }
    fill(this.labels, labels);
  }

  moveTo(x, y, scale) {
    this.view = { x, y, scale };
    this.scene.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
    this.drawLabels();
  }

  centre(x, y, scale) {
    this.moveTo(this.size.width / 2 - x * scale, this.size.height / 2 - y * scale, scale);
  }

  fit() {
    this.centre(this.layout.width / 2, this.layout.height / 2 - MARGIN / this.layout.scale, this.layout.scale);
  }

  // Keeps the point (x, y) of the window where it is.
  zoom(factor, x = this.size.width / 2, y = this.size.height / 2) {
    const scale = clamp(this.view.scale * factor, this.layout.scale / 2, MOST_SCALE);
    const growth = scale / this.view.scale;
    this.moveTo(x - (x - this.view.x) * growth, y - (y - this.view.y) * growth, scale);
  }

  zoomAt(event, factor) {
    const bounds = this.element.getBoundingClientRect();
    this.zoom(factor, event.clientX - bounds.left, event.clientY - bounds.top);
  }

  point(index, reveal) {
    const { x, y } = this.layout.boxes[index];
    furnish(this.cursor, { x: x - 3, y: y - 3, display: "inline" }, []);
    if (!reveal) return;
    if (this.layout.scale >= 0.8) this.fit();
    else this.centre(x + BOX.width / 2, y + BOX.height / 2, Math.max(this.view.scale, 0.9));
  }

  listenToPointers() {
    const held = new Map();
    let travelled = 0;
    const distance = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
    this.element.addEventListener("pointerdown", (event) => {
      if (event.button === 0) held.set(event.pointerId, event);
      travelled = 0;
    });
    window.addEventListener("pointermove", (event) => {
      const before = held.get(event.pointerId);
      if (!before) return;
      const other = [...held.values()].find((pointer) => pointer !== before);
      held.set(event.pointerId, event);
      travelled += distance(before, event);
      if (other) return this.zoomAt(other, distance(event, other) / Math.max(distance(before, other), 1));
      const { x, y, scale } = this.view;
      this.moveTo(x + event.clientX - before.clientX, y + event.clientY - before.clientY, scale);
    });
    for (const type of ["pointerup", "pointercancel"]) window.addEventListener(type, (event) => held.delete(event.pointerId));
    this.element.addEventListener("click", (event) => {
      if (travelled < 5 && event.target.dataset.index) selection.set(Number(event.target.dataset.index));
    });
    this.element.addEventListener("dblclick", (event) => this.zoomAt(event, 2));
    // Until the graph is clicked, the wheel goes on scrolling the page.
    this.element.addEventListener("wheel", (event) => {
      if (!event.ctrlKey && document.activeElement !== this.element) return;
      event.preventDefault();
      this.zoomAt(event, Math.exp(-clamp(event.deltaY * (event.deltaMode ? 30 : 1), -150, 150) / 300));
    }, { passive: false });
  }

  listenToControls() {
    const move = (by) => selection.set(clamp(selection.index + by, 0, steps.length - 1), true);
    const keys = new Map([["ArrowRight", () => move(1)], ["ArrowLeft", () => move(-1)], ["+", () => this.zoom(1.5)],
      ["-", () => this.zoom(1 / 1.5)], ["0", () => this.fit()]]);
    this.element.addEventListener("keydown", (event) => {
      if (!keys.has(event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      keys.get(event.key)();
    });
    byId("zoom-in").onclick = keys.get("+");
    byId("zoom-out").onclick = keys.get("-");
    byId("zoom-fit").onclick = keys.get("0");
    fill(byId("colouring"), COLOURINGS.map((each) => html("button", { onclick: () => this.colour(each) }, each.label)));
  }
}
