// The list of cases and its controls. Its filters live in the address, so that a link keeps them.

const SEARCH_PAUSE_MS = 150;

function taskChoices(index, current) {
  const levels = index.parents.map((task) => task.match(/^L\d(?=[a-z]$)/)?.[0]);
  const names = new Set([...levels, ...index.parents, ...index.tasks, current].filter(Boolean));
  return [...names].sort().map((name) => [name, spoken(name)]);
}

// Its choices need a pass over every wrong answer, so they are fetched when it is first approached.
function stepPicker({ meta, query, change }) {
  const current = query.get("step") || "";
  const select = picker("First wrong step", [["", "Any first wrong step"]], "", (value) => change("step", value));
  const offer = (steps) => {
    const offered = [...select.options].map((option) => option.value);
    select.append(...steps.filter((step) => !offered.includes(step)).map((step) => new Option(step, step, false, step === current)));
  };
  const fetchSteps = async () => offer([...new Set(await load(`column/${focusArm(meta, query)}/step`))].filter(Boolean).sort());
  offer([current]);
  if (meta.cases <= 20 * PAGE_SIZE) fetchSteps();
  return filled(select, { pointerenter: fetchSteps, focus: fetchSteps }, []);
}

function filterControls(list) {
  const { meta, index, query, change } = list;
  const choice = (label, name, choices) => picker(label, choices, query.get(name) || "", (value) => change(name, value));
  const baseline = meta.arms[baselineArm(meta, query)]?.label;
  const changes = [["fixed", "Fixed"], ["broke", "Broke"], ["either", "Fixed or broke"]];
  const taskList = taskChoices(index, query.get("task"));
  return [
    taskList.length > 1 && choice("Task", "task", [["", "Every task"], ...taskList]),
    meta.arms.length > 1 && choice("Arm", "arm", [["", "Every arm"], ...armChoices(meta)]),
    choice("Status", "status", [["", "Every status"], ...meta.statuses.map((name) => [name, spoken(name)])]),
    baseline && choice("Change", "change", [["", "Any change"], ...changes.map(([name, text]) => [name, `${text}, against ${baseline}`])]),
    stepPicker(list),
    toggle("Wrong", query.has("wrong"), (on) => change("wrong", on)),
    meta.arms.length > 1 && toggle("Arms disagree", query.has("disagree"), (on) => change("disagree", on)),
  ];
}

function searchBox({ query, change }) {
  let pause;
  const input = (event) => {
    clearTimeout(pause);
    pause = setTimeout(() => event.target.isConnected && change("search", event.target.value), SEARCH_PAUSE_MS);
  };
  return el("input", { type: "search", placeholder: "Search names, tasks and replies", "aria-label": "Search", value: query.get("search"), input });
}

async function listedPage(list) {
  const { meta, index, query, change } = list;
  const rows = await matchingRows(meta, index, query);
  const pages = Math.max(1, Math.ceil(rows.length / PAGE_SIZE));
  const page = Math.min(pages, Math.max(1, Math.floor(query.get("page")) || 1));
  const isGallery = query.get("view") === "gallery";
  const draw = meta.blind ? blindTable : isGallery ? gallery : caseTable;
  const turnTo = (label, to, keys) => el("button", { disabled: to < 1 || to > pages, "data-keys": keys, click: () => change("page", to) }, label);
  const viewAs = (label, view) => el("button", { "aria-pressed": String(isGallery === Boolean(view)), click: () => change("view", view) }, label);
  const isPartial = embedded && index.place.length < meta.cases;
  return [
    bar(el("strong", { id: "count" }, `${counted(rows.length)} of ${counted(index.place.length)} cases`),
      isPartial && el("span", { class: "soft" }, "in this export; the overview counts all."),
      filterChips(list), el("span", { class: "end" }),
      !meta.blind && el("span", { class: "choices" }, viewAs("Table", ""), viewAs("Gallery", "gallery")),
      pages > 1 && [el("span", { class: "soft" }, `Page ${page} of ${counted(pages)}`),
        turnTo("Previous", page - 1, "ArrowLeft k"), turnTo("Next", page + 1, "ArrowRight j")]),
    rows.length > 0 ? await draw(list, rows.slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE)) : soft("No case passes these filters."),
  ];
}

async function casesPage(meta, query) {
  const list = { meta, index: await load("index"), query, change };
  const controls = el("span", { class: "controls" }, !meta.blind && filterControls(list));
  const results = el("div", { id: "cases" }, await listedPage(list));

  async function change(name, value) {
    if (name !== "view") query.delete("page");
    if (name === "arm") query.delete("baseline");
    if (value) query.set(name, value === true ? "1" : value);
    else query.delete(name);
    history.replaceState(null, "", `#/cases?${query}`);
    // The other arm has its own baseline and steps, and a chip's step is also the picker's.
    if (name === "arm" || (name === "step" && !value)) refill(controls, filterControls(list));
    await showIn(results, () => listedPage(list));
  }

  return card("Cases", meta.review && (await readerBar()), !meta.blind && bar(controls, searchBox(list)), results);
}
