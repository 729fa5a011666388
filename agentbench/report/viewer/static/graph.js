// A workflow's graph with the path that a case took. It is drawn at its own size, so that its labels stay legible.

const GRAPH = { rowHeight: 46, nodeHeight: 26, letterWidth: 7.6, padding: 20, gap: 8, margin: 70 };

// Each node lies one row below the lowest that leads to it. An edge that closes a loop does not count.
function graphRows(edges) {
  const depth = new Map();
  function visit(node, above) {
    if (above.includes(node) || depth.get(node) >= above.length) return;
    depth.set(node, above.length);
    for (const [from, to] of edges) if (from === node) visit(to, [...above, node]);
  }
  visit("__start__", []);
  const rows = [];
  for (const [node, row] of depth) (rows[row] ||= []).push(node);
  return rows.filter(Boolean);
}

// A node inside another is named outer:inner.
const ownName = (node) => node.split(":").pop();
const nodeLabel = (node) => spoken(ownName(node)).trim();
const nodeWidth = (node) => nodeLabel(node).length * GRAPH.letterWidth + GRAPH.padding;
const rowWidth = (row) => sum(row.map((node) => nodeWidth(node) + GRAPH.gap));

function nodeCentres(rows, width) {
  const centres = new Map();
  for (const [down, row] of rows.entries()) {
    let left = (width - rowWidth(row)) / 2;
    for (const node of row) {
      centres.set(node, { x: left + nodeWidth(node) / 2, y: GRAPH.nodeHeight / 2 + 2 + down * GRAPH.rowHeight });
      left += nodeWidth(node) + GRAPH.gap;
    }
  }
  return centres;
}

// An edge to the next row runs straight down. Any other bends around the nodes between.
function edgePath(from, to, width) {
  if (to.y - from.y === GRAPH.rowHeight) {
    const middle = (from.y + to.y) / 2;
    return `M${from.x} ${from.y} C${from.x} ${middle} ${to.x} ${middle} ${to.x} ${to.y}`;
  }
  const bend = (from.x < width / 2 ? -1 : 1) * (GRAPH.margin + Math.abs(to.y - from.y) / 5);
  return `M${from.x} ${from.y} C${from.x + bend} ${from.y} ${to.x + bend} ${to.y} ${to.x} ${to.y}`;
}

function graphFigure(allEdges, exam) {
  const oneEnd = (node) => (ownName(node) === "__end__" ? "__end__" : node);
  const edges = allEdges.map((edge) => edge.map(oneEnd)).filter(([from, to]) => from !== to);
  const rows = graphRows(edges);
  const names = new Set(rows.flat().map(ownName));
  const path = ["__start__", ...exam.steps.map((step) => step.name).filter((name) => names.has(name))];
  if (!["failed", "error"].includes(exam.answer.status)) path.push("__end__");
  const width = Math.max(...rows.map(rowWidth)) + 2 * GRAPH.margin;
  const height = (rows.length - 1) * GRAPH.rowHeight + GRAPH.nodeHeight + 4;
  const centres = nodeCentres(rows, width);
  const isTaken = ([from, to]) => path.some((name, place) => name === ownName(from) && path[place + 1] === ownName(to));
  const takenLast = edges.filter(([from]) => centres.has(from)).sort((one, other) => isTaken(one) - isTaken(other));
  const curves = takenLast.map(([from, to]) =>
    svg("path", { d: edgePath(centres.get(from), centres.get(to), width), class: isTaken([from, to]) && "taken" }));
  const nodes = [...centres].map(([node, { x, y }]) => svg("g", { class: path.includes(ownName(node)) && "taken" },
    svg("rect", { x: x - nodeWidth(node) / 2, y: y - GRAPH.nodeHeight / 2, width: nodeWidth(node), height: GRAPH.nodeHeight, rx: 13 }),
    svg("text", { x, y: y + 4.5 }, nodeLabel(node))));
  return scrolling(svg("svg", { class: "graph", width, height, role: "img", "aria-label": "The graph, with the path taken" }, curves, nodes));
}
