// The rim's width around the disc, as clinicians plot it: temporal, superior, nasal, inferior and temporal again.

const PROFILE = { width: 520, height: 134, left: 48, right: 488, top: 10, bottom: 108 };

function rimProfile(exam) {
  if (!exam.ours?.profile) return null;
  const profiles = ["ours", "expert"].filter((whose) => exam[whose]?.profile);
  const count = exam.ours.profile.length;
  const widest = Math.ceil(Math.max(0.2, ...profiles.flatMap((whose) => exam[whose].profile)) * 10) / 10;
  const x = scale(0, count, PROFILE.left, PROFILE.right);
  const y = scale(0, widest, PROFILE.bottom, PROFILE.top);
  // A stored profile runs clockwise from the picture's right, which is temporal in a left eye.
  const ray = (step) => (exam.eye === "left" ? count - step : count / 2 + step) % count;
  const curve = (profile) => Array.from({ length: count + 1 }, (_, step) => [x(step), y(profile[ray(step)])]);
  const [outer, inner] = exam.eye ? ["Temporal", "Nasal"] : ["Left", "Right"];
  const drawing = svg("svg", { viewBox: `0 0 ${PROFILE.width} ${PROFILE.height}`, role: "img", "aria-label": "Rim profile" },
    svg("g", { class: "axes" },
      [0, widest / 2, widest].map((width) => [
        svg("line", { x1: x(0), x2: x(count), y1: y(width), y2: y(width) }),
        svg("text", { x: 18, y: y(width) + 4 }, width.toFixed(2))]),
      [outer, "Superior", inner, "Inferior", outer].map((name, place) => svg("text", { x: x((place * count) / 4), y: 128 }, name))),
    profiles.map((whose) => svg("polyline", { class: whose, points: points(curve(exam[whose].profile)) })));
  const caption = `Rim width, in disc diameters.${profiles.length > 1 ? " The experts' is dashed." : ""}`;
  return el("figure", { class: "profile" }, drawing, el("figcaption", { class: "soft" }, caption));
}
