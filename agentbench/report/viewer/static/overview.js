// The overview: the answer first, then where it comes from.

const bullets = (texts, kind) => texts.length > 0 && el("ul", { class: kind }, texts.map((text) => el("li", {}, text)));

function answerCard(overview) {
  const shortcuts = overview.shortcuts.map((cell) => el("span", { class: "chip" }, linked(cell)));
  const [best, ...others] = overview.conclusions;
  return el("section", { class: "card", id: "verdict" },
    el("h1", {}, overview.headline),
    best && el("p", { class: "conclusions" }, best),
    forest(overview.differences),
    others.length > 0 && fold("conclusions", "The other arms, in words", bullets(others, "conclusions"), { kind: "soft" }),
    shortcuts.length > 0 && bar(el("span", { class: "soft" }, "Look at"), shortcuts));
}

async function overviewPage(meta) {
  const overview = await load("summary");
  const plots = Object.entries(overview.charts);
  const [leading, others] = [overview.tables.slice(0, overview.leading), overview.tables.slice(overview.leading)];
  return [
    answerCard(overview),
    bullets(overview.warnings, "notes"),
    leading.map((table) => card(table.title, tableBody(table))),
    blameBars(meta, overview.blame),
    overview.statements.length > 0 && card("What the controls show", bullets(overview.statements)),
    heatMap(meta, overview.heat),
    plots.length > 0 && card("Plots", el("div", { class: "charts" }, plots.map(chartFigure))),
    confusionCard(meta, overview.confusions),
    others.length > 0 && card("More tables", others.map((table) => fold(`table.${table.title}`, table.title, tableBody(table)))),
  ];
}
