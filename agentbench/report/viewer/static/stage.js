// A photograph that can be panned and zoomed. A view is the square { x, y, side } of the original that is in sight.

const ZOOM_STEP = 1.4;
const SMALLEST_SIDE_PX = 24;
// In disc diameters: enough for peripapillary atrophy, and about what a close-up holds.
const DISC_VIEW_SIDE = 1.9;

const viewBoxOf = ({ x, y, side }) => `${x - side / 2} ${y - side / 2} ${side} ${side}`;
const wholeView = ({ width, height }) => ({ x: width / 2, y: height / 2, side: Math.max(width, height) });

function discView(seen) {
  const drawn = seen.ours || seen.expert;
  const [x, y, diameter] = drawn ? [...drawn.center, drawn.diameter] : seen.disc || [];
  return diameter ? { x, y, side: DISC_VIEW_SIDE * diameter } : null;
}

// The sharp close-up of the disc lies on top of the small copy of the whole photograph.
function photograph(seen, painted = false) {
  const { image, width, height } = seen.preview;
  const closeUp = !painted && seen.close_up;
  return svg("g", { filter: isOn("Red-free") && "url(#red-free)", class: isOn("Brighter") && "brighter" },
    svg("image", { href: imageUrl(painted ? seen.lesions : image), width, height, preserveAspectRatio: "none" }),
    closeUp && svg("image", { class: "close-up", href: imageUrl(closeUp.image), x: closeUp.left, y: closeUp.top, width: closeUp.side, height: closeUp.side }));
}

function thumbnail(seen) {
  const viewBox = viewBoxOf(discView(seen) || wholeView(seen.preview));
  const shapes = overlayShapes({ ...seen, regions: {} }, (layer) => ["Disc", "Cup", "Expert"].includes(layer));
  return svg("svg", { class: "stage", viewBox, role: "img", "aria-label": "The disc" }, photograph(seen), shapes);
}

// One camera moves every stage that shows the same picture, so that two arms stay side by side.
class Camera {
  constructor(preview) {
    this.whole = wholeView(preview);
    this.view = this.whole;
    this.stages = [];
  }

  show({ x, y, side }) {
    const within = (value, centre) => Math.min(Math.max(value, 0), 2 * centre);
    this.view = { x: within(x, this.whole.x), y: within(y, this.whole.y), side };
    for (const stage of this.stages) stage.setAttribute("viewBox", viewBoxOf(this.view));
  }

  // The point `about` stays where it is.
  zoom(factor, about = this.view) {
    const side = Math.min(Math.max(this.view.side / factor, SMALLEST_SIDE_PX), this.whole.side);
    const kept = side / this.view.side;
    this.show({ x: about.x + (this.view.x - about.x) * kept, y: about.y + (this.view.y - about.y) * kept, side });
  }

  attach(stage) {
    const at = (event) => new DOMPoint(event.clientX, event.clientY).matrixTransform(stage.getScreenCTM().inverse());
    let held = null;
    const wheel = (event) => {
      event.preventDefault();
      this.zoom(ZOOM_STEP ** (-event.deltaY / 200), at(event));
    };
    const pointerdown = (event) => {
      stage.setPointerCapture(event.pointerId);
      held = at(event);
    };
    const pointermove = (event) => {
      if (!held) return;
      const now = at(event);
      this.show({ ...this.view, x: this.view.x + held.x - now.x, y: this.view.y + held.y - now.y });
    };
    const dblclick = (event) => this.zoom(ZOOM_STEP ** 2, at(event));
    filled(stage, { wheel, pointerdown, pointermove, dblclick, lostpointercapture: () => (held = null) }, []);
    this.stages.push(stage);
    this.show(this.view);
  }
}

// The pictures of one case. `redraw` follows the switches, and `aim` returns to the disc or the whole image.
class Stages {
  constructor(exams) {
    this.exams = exams;
    this.cameras = new Map();
    this.painters = [];
  }

  figure(seen, caption) {
    if (!seen.preview) return soft("This run stored no image.");
    if (!this.cameras.has(seen.preview.image)) this.cameras.set(seen.preview.image, new Camera(seen.preview));
    const camera = this.cameras.get(seen.preview.image);
    const stage = svg("svg", { class: "stage", role: "img", "aria-label": caption || "The photograph" });
    const key = el("figcaption");
    camera.attach(stage);
    this.painters.push(() => {
      refill(stage, photograph(seen, showsPainted(seen)), overlayShapes(seen));
      refill(key, caption && el("strong", {}, caption), overlayKey(seen));
    });
    const button = (text, label, click) => el("button", { "aria-label": label, title: label, click }, text);
    const zooms = el("div", { class: "zooms screen" },
      button("+", "Zoom in", () => camera.zoom(ZOOM_STEP)),
      button("−", "Zoom out", () => camera.zoom(1 / ZOOM_STEP)),
      button("All", "Show the whole image", () => camera.show(camera.whole)));
    return el("figure", { class: "picture" }, stage, zooms, key);
  }

  redraw() {
    for (const paint of this.painters) paint();
  }

  // An arm that outlined lesions all over the retina starts on the whole image.
  aim({ atFirst = false } = {}) {
    for (const [image, camera] of this.cameras) {
      const own = this.exams.filter((exam) => exam.preview?.image === image);
      const outlined = own.find((exam) => exam.ours) || own.find((exam) => exam.expert);
      const target = outlined || (!atFirst && own.find((exam) => exam.disc));
      camera.show(target && isOn("Zoom to the disc") ? discView(target) : camera.whole);
    }
  }

  switches() {
    const change = (name) => (on) => {
      settings.set(`layer.${name}`, on);
      if (name === "Zoom to the disc") this.aim();
      this.redraw();
    };
    const isZoomed = [...this.cameras.values()].some((camera) => camera.view.side !== camera.whole.side);
    const checked = (name) => (name === "Zoom to the disc" ? isZoomed : isOn(name));
    return layerNames(this.exams).map((name) => toggle(name, checked(name), change(name)));
  }
}
