// What is drawn over a photograph, its switches and its key. Coordinates are the original image's pixels.

const points = (polygon) => polygon.map((point) => point.join(",")).join(" ");
const REGION_COLOURS = { microaneurysm: "#00ffff", haemorrhage: "#5078ff", hard_exudate: "#00ff3c", soft_exudate: "#ff00ff" };
const OTHER_REGION_COLOURS = ["#ffe600", "#00ffff", "#ff00ff", "#00ff3c"];
const OFF_AT_FIRST = ["Red-free", "Brighter"];

const isOn = (layer) => settings.get(`layer.${layer}`, !OFF_AT_FIRST.includes(layer));
// A run of format 1 has its lesions painted on a copy of the photograph, in colours that red-free would lose.
const showsPainted = (seen) => seen.lesions && isOn("Lesions") && !isOn("Red-free");

function regionColour(kind, regions) {
  if (Object.hasOwn(REGION_COLOURS, kind)) return REGION_COLOURS[kind];
  return OTHER_REGION_COLOURS[Object.keys(regions).indexOf(kind) % OTHER_REGION_COLOURS.length];
}

function outlineShapes(outline, whose, shows) {
  if (!outline) return [];
  return [
    shows("Disc") && svg("polygon", { class: `disc ${whose}`, points: points(outline.disc) }),
    shows("Cup") && svg("polygon", { class: `cup ${whose}`, points: points(outline.cup) }),
    whose === "ours" && shows("Rim") && outline.rim.map((span) => svg("polyline", { class: "rim", points: points(span) })),
  ];
}

function regionShapes(regions = {}) {
  return Object.entries(regions).filter(([kind]) => isOn(capitalised(kind))).map(([kind, shapes]) =>
    svg("g", { class: "regions", "data-kind": kind, style: `stroke: ${regionColour(kind, regions)}` },
      shapes.map((shape) => svg("polygon", { points: points(shape) }))));
}

function overlayShapes(seen, shows = isOn) {
  const [x, y, diameter] = seen.disc || [];
  return [
    regionShapes(seen.regions),
    outlineShapes(seen.ours, "ours", shows),
    shows("Expert") && outlineShapes(seen.expert, "expert", shows),
    shows("Disc") && !seen.ours && diameter && svg("circle", { class: "disc ours", cx: x, cy: y, r: diameter / 2 }),
    shows("Fovea") && seen.fovea && svg("circle", { class: "fovea", cx: seen.fovea[0], cy: seen.fovea[1], r: seen.preview.width / 90 }),
  ];
}

// The switches that would change something in these arms' pictures.
function layerNames(exams) {
  const has = (...fields) => exams.some((exam) => fields.some((field) => exam[field]));
  const pictures = exams.flatMap((exam) => [exam, ...exam.further]);
  const kinds = new Set(pictures.flatMap((seen) => Object.keys(seen.regions)));
  const offered = {
    Disc: has("ours", "disc", "expert"), Cup: has("ours", "expert"), Rim: has("ours"), Fovea: has("fovea"),
    Expert: has("expert"), Lesions: has("lesions"),
    ...Object.fromEntries([...kinds].map((kind) => [capitalised(kind), true])),
    "Red-free": has("preview"), Brighter: has("preview"), "Zoom to the disc": has("ours", "disc", "expert"),
  };
  return Object.keys(offered).filter((name) => offered[name]);
}

function expertCdrText(exam) {
  const [stated, drawn] = [exam.expert_cdr, exam.expert_drawn_cdr].map((ratio) => ratio?.toFixed(2));
  if (stated && drawn && stated !== drawn) return `vertical CDR ${stated} as stated, and ${drawn} as outlined`;
  return stated || drawn ? `vertical CDR ${stated || drawn}` : "";
}

function overlayKey(seen) {
  const entry = (colour, text, kind) => el("span", {}, swatch(colour, kind), text);
  const lines = (...entries) => el("div", { class: "key" }, entries);
  const ours = [
    isOn("Disc") && (seen.ours || seen.disc) && entry("var(--disc)", "Disc", "line"),
    isOn("Cup") && seen.ours && entry("var(--cup)", "Cup", "line"),
    isOn("Rim") && seen.ours && entry("var(--rim)", "Rim widths", "line"),
    isOn("Fovea") && seen.fovea && entry("#fff", "Fovea", "line"),
    seen.cdr != null && el("span", {}, `This arm: vertical CDR ${seen.cdr.toFixed(2)}`),
  ];
  const showsExpert = isOn("Expert") && seen.expert;
  const experts = [showsExpert && "disc and cup", expertCdrText(seen)].filter(Boolean).join("; ");
  const painted = showsPainted(seen) ? REGION_COLOURS : {};
  const regions = Object.keys(seen.regions).filter((kind) => isOn(capitalised(kind)));
  return [
    lines(ours),
    experts && lines(el("span", {}, showsExpert && swatch("#fff", "line dashed"), `Experts: ${experts}`)),
    lines(regions.map((kind) => entry(regionColour(kind, seen.regions), capitalised(kind), "line")),
      Object.entries(painted).map(([kind, colour]) => entry(colour, capitalised(kind), "line"))),
  ];
}
