const byId = (id) => document.getElementById(id);
const { charts, maps } = JSON.parse(byId("data").textContent);
const COLOURS = ["#0072b2", "#c24e00", "#00805d", "#b0568a", "#94700a", "#6a4fb3", "#4d7c0f", "#b3261e", "#0e7490", "#6b5b4b"];
const SETTINGS = { displayModeBar: false, responsive: true };
const LABEL = { size: 12, height: 15, letter: 6.6, gap: 6 };
const NEIGHBOUR_HEIGHT = 22;
// Plotly reads a few HTML tags in a label.
const asText = (word) => word.replaceAll("&", "&amp;").replaceAll("<", "&lt;");

for (const map of maps) {
  map.places = new Map(map.words.map((word, index) => [word, index]));
  map.variants = new Map(map.variants);
}

function lookUp({ places, variants }, typed) {
  const plain = typed.normalize("NFKC").replaceAll("’", "'");
  const forms = [typed, plain, plain.toLowerCase()];
  return [...forms, ...forms.map((form) => variants.get(form))].map((form) => places.get(form)).find((index) => index >= 0);
}

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function wordButton(word) {
  const button = element("button", word);
  button.onclick = () => find(word);
  return button;
}

function neighbourTable(map, typed) {
  const found = lookUp(map, typed);
  const count = (index) => map.counts[index]?.toLocaleString("en") ?? "";
  if (found === undefined) {
    const starting = map.words.filter((word) => word.startsWith(typed.toLowerCase())).slice(0, 8);
    return element("div", element("h3", map.name), element("p", `“${typed}” is not among its words here.`), ...starting.map(wordButton));
  }
  const row = (tag, ...cells) => element("tr", ...cells.map((cell) => element(tag, cell)));
  const rows = map.neighbours[found].map(([index, cosine]) => row("td", wordButton(map.words[index]), cosine.toFixed(2), count(index)));
  const title = `${map.name}: ${map.words[found]}` + (count(found) && ` (${count(found)})`);
  return element("div", element("h3", title), element("table", row("th", "Neighbour", "Cosine", count(found) && "Count"), ...rows));
}

// A word that is too rare for the map stands at the nearest word that is on it.
const pointOf = (map, index) => map.points[index] ?? map.points[map.anchors[index]];

// As many labels as fit without touching, the commonest words first.
function labelled(map, ranges) {
  const { clientWidth, clientHeight } = byId("map");
  const [[left, right], [bottom, top]] = ranges;
  const boxes = [];
  return [...map.points.keys()].filter((index) => {
    const x = ((map.points[index][0] - left) / (right - left)) * clientWidth;
    const y = ((map.points[index][1] - bottom) / (top - bottom)) * clientHeight;
    const half = (map.words[index].length * LABEL.letter + LABEL.gap) / 2;
    const isInside = x > half && x < clientWidth - half && y > LABEL.height && y < clientHeight - LABEL.height;
    const touches = (box) => Math.abs(box.y - y) < LABEL.height && Math.abs(box.x - x) < box.half + half;
    return isInside && !boxes.some(touches) && boxes.push({ x, y, half });
  });
}

function wholeRanges({ points }) {
  return [0, 1].map((axis) => {
    const values = points.map((point) => point[axis]);
    const [low, high] = [Math.min(...values), Math.max(...values)];
    const margin = (high - low) / 20 || 1;
    return [low - margin, high + margin];
  });
}

// Neighbours lie close together, so their labels fan out, from the highest point to the lowest.
function callouts(map, found, ranges) {
  const indices = [found, ...map.neighbours[found].map(([index]) => index)];
  const [x, y] = pointOf(map, found);
  const toLeft = x > (ranges[0][0] + ranges[0][1]) / 2;
  const pixel = (ranges[1][1] - ranges[1][0]) / byId("map").clientHeight;
  const reach = ((indices.length + 1) / 2) * NEIGHBOUR_HEIGHT * pixel;
  const middle = Math.min(Math.max(y, ranges[1][0] + reach), ranges[1][1] - reach);
  indices.sort((a, b) => pointOf(map, a)[1] - pointOf(map, b)[1]);
  return indices.map((index, place) => ({
    x: pointOf(map, index)[0],
    y: pointOf(map, index)[1],
    axref: "x",
    ayref: "y",
    ax: x + ((toLeft ? -1 : 1) * (ranges[0][1] - ranges[0][0])) / 8,
    ay: middle + NEIGHBOUR_HEIGHT * pixel * (place - (indices.length - 1) / 2),
    text: asText(map.words[index]),
    xanchor: toLeft ? "right" : "left",
    font: { color: index === found ? "#fff" : "#111", size: 14 },
    bgcolor: index === found ? "#111" : "#fff",
    bordercolor: "#111",
    arrowcolor: index === found ? "#111" : "#777",
    arrowhead: 6,
    arrowwidth: index === found ? 2 : 1,
  }));
}

function drawMap(zoomed) {
  const map = maps[byId("model").selectedIndex];
  const ranges = zoomed ?? wholeRanges(map);
  const found = lookUp(map, byId("search").value.trim());
  const trace = (indices) => ({
    x: indices.map((index) => map.points[index][0]),
    y: indices.map((index) => map.points[index][1]),
    text: indices.map((index) => asText(map.words[index])),
    customdata: indices,
    hoverinfo: "text",
  });
  const colours = (indices) => indices.map((index) => COLOURS[map.clusters[index]]);
  const [all, named] = [[...map.points.keys()], labelled(map, ranges)];
  const traces = [
    { ...trace(all), mode: "markers", marker: { color: colours(all), size: 5, opacity: 0.18 } },
    { ...trace(named), mode: "text", textfont: { color: colours(named), size: LABEL.size, family: "system-ui, sans-serif" } },
  ];
  const [xaxis, yaxis] = ranges.map((range) => ({ visible: false, range: [...range] }));
  const annotations = found === undefined ? [] : callouts(map, found, ranges);
  const margin = { t: 0, b: 0, l: 0, r: 0 };
  return Plotly.react("map", traces, { xaxis, yaxis, showlegend: false, margin, annotations }, { ...SETTINGS, doubleClick: "autosize" });
}

function show() {
  const typed = byId("search").value.trim();
  byId("neighbours").replaceChildren(...(typed ? maps.map((map) => neighbourTable(map, typed)) : []));
  return drawMap();
}

function find(word) {
  byId("search").value = word;
  return show();
}

byId("search").oninput = byId("model").onchange = show;
for (const button of document.querySelectorAll("button.word")) {
  button.onclick = () => find(button.textContent).then(() => byId("search").scrollIntoView());
}
find(decodeURIComponent(location.hash.slice(1))).then((plot) => {
  plot.on("plotly_click", ({ points }) => find(maps[byId("model").selectedIndex].words[points[0].customdata]));
  plot.on("plotly_relayout", (change) => drawMap(change["xaxis.autorange"] ? undefined : [plot.layout.xaxis.range, plot.layout.yaxis.range]));
});
