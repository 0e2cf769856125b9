// Steps stand in columns by their depth, and the columns wrap into rows like text, so that a deep model fits one
// screen. A result keeps its lane until its last reader, so no edge runs through a box.

const BOX = { width: 132, height: 42 };
const GAP = 26;
const COLUMN = BOX.width + GAP;
const LANE = BOX.height + 10;
const ROW_GAP = 22;

// Gives each step its `column`, its `lane`, and the `last` column that reads it.
function placeSteps() {
  const forward = steps.map((step, index) => step.inputs.filter((input) => input < index));
  const places = steps.map(() => ({ column: 0, lane: 0, last: 0, first: Infinity }));
  const columns = [];
  let deepest = 0;
  places.forEach((place, index) => {
    for (const input of forward[index]) place.column = Math.max(place.column, places[input].column + 1);
    // What leaves a loop stands after its body.
    if (steps[index].nodes[0].op === "Exit") place.column = deepest + 1;
    deepest = Math.max(deepest, place.column);
    for (const input of forward[index]) {
      places[input].last = Math.max(places[input].last, place.column);
      places[input].first = Math.min(places[input].first, place.column);
    }
  });
  places.forEach((place, index) => {
    if (forward[index].length === 0 && place.first < Infinity) place.column = place.first - 1;
    (columns[place.column] ??= []).push(index);
  });

  const busyUntil = [];
  const lanesUsed = [];
  for (let column = 0; column < columns.length; ++column) {
    const isFree = (lane) => !(busyUntil[lane] > column);
    const take = (index, lane) => {
      places[index].lane = lane;
      busyUntil[lane] = Math.max(places[index].last, column + 1);
    };
    const homeless = (columns[column] ?? []).filter((index) => {
      const lanes = forward[index].map((input) => places[input].lane).filter(isFree);
      if (lanes.length > 0) take(index, lanes.reduce((a, b) => Math.min(a, b)));
      return lanes.length === 0;
    });
    let lane = 0;
    for (const index of homeless) {
      while (!isFree(lane)) ++lane;
      take(index, lane);
    }
    while (busyUntil.at(-1) < column) busyUntil.pop();
    lanesUsed.push(busyUntil.length);
  }
  return { places, lanesUsed };
}

function wrapColumns(lanesUsed, perRow) {
  const tops = [0];
  for (let first = 0; first < lanesUsed.length; first += perRow) {
    const lanes = lanesUsed.slice(first, first + perRow).reduce((a, b) => Math.max(a, b));
    tops.push(tops.at(-1) + lanes * LANE + ROW_GAP);
  }
  return { perRow, tops, width: perRow * COLUMN + GAP, height: Math.max(tops.at(-1) - ROW_GAP, LANE) };
}

// The wrapping that shows the boxes largest in a window of this size.
function layOut({ places, lanesUsed }, width, height) {
  let best = { scale: -1 };
  for (let perRow = Math.max(lanesUsed.length, 1); perRow >= 1; perRow = Math.floor(perRow * 0.95)) {
    const wrapped = wrapColumns(lanesUsed, perRow);
    const scale = Math.min(width / wrapped.width, height / wrapped.height, 1);
    if (scale > best.scale) best = { ...wrapped, scale };
  }
  const left = (column) => (column % best.perRow) * COLUMN;
  const middle = (column, lane) => best.tops[Math.floor(column / best.perRow)] + lane * LANE + BOX.height / 2;
  const boxes = places.map(({ column, lane }) => ({ x: left(column) + GAP, y: middle(column, lane) - BOX.height / 2 }));

  const edges = [];
  const backEdges = [];
  places.forEach((place, index) => {
    for (let column = place.column; column < place.last; ) {
      const rowEnd = (Math.floor(column / best.perRow) + 1) * best.perRow;
      const start = column === place.column ? left(column) + COLUMN : 0;
      const end = place.last >= rowEnd ? best.perRow * COLUMN + GAP / 2 : left(place.last);
      edges.push(`M${start} ${middle(column, place.lane)}H${end}`);
      column = rowEnd;
    }
    const { x, y } = boxes[index];
    for (const input of steps[index].inputs) {
      if (input < index) {
        const from = middle(place.column, places[input].lane);
        const to = y + BOX.height / 2;
        edges.push(`M${x - GAP} ${from}C${x - GAP / 2} ${from} ${x - GAP / 2} ${to} ${x} ${to}`);
      } else {
        const from = boxes[input];
        const half = BOX.width / 2;
        backEdges.push(`M${from.x + half} ${from.y}C${from.x + half} ${from.y - 40} ${x + half} ${y - 40} ${x + half} ${y}`);
      }
    }
  });
  return { ...best, boxes, edges: edges.join(""), backEdges: backEdges.join("") };
}
