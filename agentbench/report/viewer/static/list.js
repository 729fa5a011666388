// One page of cases, as a table or as a gallery of discs. `list` holds meta, index, query and change(name, value).

function sortHeading(list, name, label, { about, first = "ascending", kind = "label" } = {}) {
  const current = { [name]: "ascending", [`-${name}`]: "descending" }[list.query.get("sort")];
  const goesDown = current ? current === "ascending" : first === "descending";
  const click = () => list.change("sort", goesDown ? `-${name}` : name);
  return el("th", { class: kind, "aria-sort": current }, el("button", { class: "sort", title: about, click }, label));
}

function outcomeCell(outcome, text) {
  if (!outcome) return el("td", { class: "label soft" }, "no result");
  const { kind, sign } = MARKS[rightness(outcome)];
  return el("td", { class: `label answer ${kind}` }, sign + text);
}

function nameLink({ index, query }, row) {
  const id = caseId(index, row);
  return el("a", { href: caseLink(id, query), class: id === lastCase && "last" }, pathText(index.images[index.image[row]]));
}

// The columns of figures that this page has a value in.
function figureColumns({ meta, query }, figures) {
  const isShown = (name) => query.get("sort")?.replace("-", "") === name || figures.some((own) => own[name]);
  return Object.entries(meta.columns).filter(([name, column]) => column.decimals != null && isShown(name));
}

const figureText = (value, column) => (value == null ? "-" : fixed(value, column.decimals));

async function caseTable(list, rows) {
  const { meta, index, query } = list;
  const arm = focusArm(meta, query);
  const [answers, figures] = await Promise.all([loadAnswers(index, rows), loadFigures(index, rows, arm)]);
  const columns = figureColumns(list, figures);
  const hasTasks = index.tasks.length > 1;
  const hasLabels = answers.some((own) => own.label);
  const marks = meta.review && (await marksByCase());
  const head = [
    sortHeading(list, "image", "Image"),
    marks && el("th", {}, "Your marks"),
    hasTasks && sortHeading(list, "task", "Task"),
    hasLabels && el("th", { class: "label" }, "Label"),
    columns.map(([name, column]) => sortHeading(list, name, column.label, { ...column, kind: "figure" })),
    meta.arms.map(({ label }, place) => sortHeading(list, `arm${place}`, label)),
  ];
  const body = rows.map((row, at) => [
    el("td", { class: "label name" }, nameLink(list, row)),
    marks && el("td", {}, marks.get(index.place[row]) || "-"),
    hasTasks && el("td", { class: "label answer" }, spoken(index.tasks[index.task[row]])),
    hasLabels && el("td", { class: "label answer" }, answers[at].label),
    columns.map(([name, column]) => el("td", { class: "figure" }, figureText(figures[at][name], column))),
    index.outcomes.map((outcomes, place) => outcomeCell(outcomes[row], answers[at].answers[place])),
  ]);
  const terms = columns.map(([, column]) => [el("dt", {}, column.label), el("dd", {}, column.about)]);
  const questions = [...new Set(answers.map((own) => own.question).filter(Boolean))];
  const whose = columns.length > 0 && meta.arms.length > 1 && `The shaded figures are those of ${meta.arms[arm].label}.`;
  return [
    soft(questions.length === 1 && el("strong", {}, `${questions[0]} `), whose),
    scrolling(grid(head, body)),
    terms.length > 0 && fold("columns", "What the columns mean", el("dl", { class: "terms" }, terms), { kind: "soft" }),
  ];
}

async function blindTable(list, rows) {
  const marks = await marksByCase();
  const body = rows.map((row) => [
    el("td", { class: "label" }, nameLink(list, row)),
    el("td", { class: "label" }, marks.get(row) || "-"),
  ]);
  return scrolling(grid(["Case", "Your marks"].map((name) => el("th", { class: "label" }, name)), body));
}

async function gallery(list, rows) {
  const { meta, index, query } = list;
  const arm = focusArm(meta, query);
  const [discs, figures] = await Promise.all([loadDiscs(index, rows, arm), loadFigures(index, rows, arm)]);
  const sortedBy = query.get("sort")?.replace("-", "");
  const named = figureColumns(list, figures).filter(([name]) => ["cdr", "expert_cdr", sortedBy].includes(name));
  const tile = (row, at) => {
    const { kind, sign } = MARKS[rightness(index.outcomes[arm][row])];
    const facts = named.map(([name, column]) => `${column.label} ${figureText(figures[at][name], column)}`);
    return el("a", { href: caseLink(caseId(index, row), query), class: "tile" },
      discs[at]?.preview ? thumbnail(discs[at]) : soft("No image"),
      el("span", { class: kind }, sign + index.images[index.image[row]].split("/").pop()),
      el("span", { class: "soft" }, facts.join(" · ")));
  };
  const hasOutlines = discs.some((disc) => disc?.ours);
  return [
    hasOutlines && soft(`Solid outlines are those of ${meta.arms[arm].label}, and dashed ones the experts'.`),
    el("div", { class: "gallery" }, rows.map(tile)),
  ];
}

// The filters that an overview's link set and that no control shows, each with a button that removes it.
function filterChips({ meta, query, change }) {
  const texts = VALUE_FILTERS.map((name) => [name, `${meta.columns[name]?.label}: ${query.get(name)}`]);
  const [column, from, below] = (query.get("range") || "").split(":");
  const ends = [from && `from ${from}`, below && `below ${below}`].filter(Boolean).join(", ");
  return [...texts, ["range", `${meta.columns[column]?.label}: ${ends}`]]
    .filter(([name]) => query.has(name))
    .map(([name, text]) => el("button", { class: "chip", title: "Remove this filter", click: () => change(name, "") }, `${text} ×`));
}
