// What the browser remembers between visits: the theme, the overlays, what is unfolded, and the reader's name.

const settings = {
  get: (name, fallback) => JSON.parse(localStorage.getItem(`agentbench.${name}`)) ?? fallback,
  set: (name, value) => localStorage.setItem(`agentbench.${name}`, JSON.stringify(value)),
};

// A part that unfolds, and stays as the reader left it. `open` unfolds it this once.
function fold(name, summary, content, { open = false, kind = false } = {}) {
  const remember = () => settings.set(`open.${name}`, !part.open);
  const attributes = { class: kind, open: open || settings.get(`open.${name}`, false) };
  const part = el("details", attributes, el("summary", { click: remember }, summary), content);
  return part;
}
