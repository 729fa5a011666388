// Routes the address to a page, takes the keys, and follows a run that is still going.

const POLL_MS = 3000;
const KEYS = ["ArrowLeft", "ArrowRight", "j", "k"];
const main = document.getElementById("main");
// How far down each address was left.
const scrolled = new Map();
const waitingKeys = [];
// The address whose content is on the screen. While it is not the browser's, a page is loading.
let shownAddress = null;
let latestDrawing = 0;

// Puts what `draw` makes into a node, unless something newer was asked for meanwhile.
async function showIn(node, draw, afterwards = () => {}) {
  const drawing = ++latestDrawing;
  main.setAttribute("aria-busy", "true");
  const content = await draw().catch((error) => card("This page cannot be shown", el("p", {}, error.message)));
  if (drawing !== latestDrawing) return;
  refill(node, content);
  main.setAttribute("aria-busy", "false");
  shownAddress = location.hash;
  afterwards();
  pressWaitingKeys();
}

async function routedPage(path, query) {
  const meta = await load("meta");
  const isOverview = !path.startsWith("/case") && !meta.blind;
  document.getElementById("name").textContent = meta.name;
  document.getElementById("to-overview").hidden = Boolean(meta.blind);
  document.getElementById("to-overview").classList.toggle("here", isOverview);
  document.getElementById("to-cases").classList.toggle("here", !isOverview);
  if (path.startsWith("/case/")) return casePage(meta, decodeURIComponent(path.slice("/case/".length)), query);
  if (!isOverview) return casesPage(meta, query);
  if (!fetched.has("summary")) refill(main, soft("Computing the scores and their intervals…"));
  return overviewPage(meta);
}

function show() {
  const [, path, search] = location.hash.match(/^#?([^?]*)\??(.*)$/);
  const scroll = () => {
    scrollTo(0, path.startsWith("/case/") ? 0 : scrolled.get(location.hash) || 0);
    main.querySelector(".last")?.scrollIntoView({ block: "nearest" });
  };
  return showIn(main, () => routedPage(path, new URLSearchParams(search)), scroll);
}

// A key that is pressed while a page loads acts on that page once it is there.
function pressWaitingKeys() {
  while (waitingKeys.length > 0 && shownAddress === location.hash) {
    const key = waitingKeys.shift();
    main.querySelector(`[data-keys~="${key}"]`)?.click();
  }
}

function progressNotes(seen, now) {
  const refresh = () => {
    fetched.clear();
    document.getElementById("refresh").remove();
    show();
  };
  const held = embedded && Math.min(now.limit, now.cases);
  return [
    embedded && `This export holds ${counted(held)} of ${counted(now.cases)} cases (its limit is ${counted(now.limit)}); the scores cover all. `,
    now.done < now.total && `Incomplete: ${counted(now.done)} of ${counted(now.total)} results. `,
    now.version !== seen.version && el("button", { id: "refresh", click: refresh }, "Show the new results"),
  ];
}

async function follow() {
  const stopped = document.getElementById("stopped");
  try {
    const [seen, now] = await Promise.all([load("meta"), fresh("meta")]);
    // A run that has grown numbers its cases anew, so nothing that was loaded still holds.
    if (now.layout !== seen.layout) location.reload();
    refill(document.getElementById("progress"), progressNotes(seen, now));
    refill(stopped);
  } catch (error) {
    refill(stopped, error.message);
  }
  if (!embedded) setTimeout(follow, POLL_MS);
}

function switchTheme() {
  const root = document.documentElement.dataset;
  const isDark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.theme = isDark ? "light" : "dark";
  settings.set("theme", root.theme);
}

function onKey(event) {
  const isTyping = event.target.matches("input[type=search], input[type=text], select");
  if (isTyping || event.altKey || event.ctrlKey || event.metaKey || !KEYS.includes(event.key)) return;
  waitingKeys.push(event.key);
  pressWaitingKeys();
}

history.scrollRestoration = "manual";
document.documentElement.dataset.theme = settings.get("theme", "");
document.getElementById("theme").addEventListener("click", switchTheme);
document.addEventListener("keydown", onKey);
addEventListener("scroll", () => shownAddress === location.hash && scrolled.set(shownAddress, scrollY));
addEventListener("hashchange", show);
show();
follow();
