// The budget as it was spent: a bar for each limit, filled from the left by each call in turn.

const SPENT_BY = {
  model_calls: (event) => Number(event.kind === "model"),
  tool_calls: (event) => Number(event.kind === "tool"),
  input_tokens: (event) => event.input_tokens,
  output_tokens: (event) => event.output_tokens,
  seconds: (event) => event.seconds,
  dollars: (event) => event.dollars,
};
// A judge's calls are traced with the case, and charged to no arm.
const UNCHARGED_STEP = "judge";

const amountText = (name, amount) => counted(+amount.toFixed({ seconds: 2, dollars: 3 }[name] ?? 0));

// `openStep` takes a step's place. Without a limit, the spending fills the bar.
function budgetTimeline(exam, budget, openStep) {
  const calls = exam.steps.flatMap((step, place) => step.events.map((event) => ({ event, step, place })));
  const charged = calls.filter(({ step }) => step.name !== UNCHARGED_STEP);
  const rows = Object.entries(SPENT_BY).filter(([name]) => exam.usage[name] > 0).map(([name, spentBy]) => {
    const [used, limit] = [exam.usage[name], budget[name]];
    const parts = charged.filter(({ event }) => spentBy(event) > 0).map(({ event, step, place }) => el("button", {
      title: `${spoken(step.name)}: ${amountText(name, spentBy(event))} ${spoken(name)}`,
      style: `width: ${(100 * spentBy(event)) / Math.max(used, limit ?? 0)}%; --colour: ${colourOf(place)}`,
      click: () => openStep(place),
    }));
    const text = amountText(name, used) + (limit == null ? "" : ` of ${amountText(name, limit)}`);
    return [el("span", { class: exam.limits.includes(name) && "wrong" }, `${text} ${spoken(name)}`), el("div", { class: "stack" }, parts)];
  });
  return rows.length > 0 && el("div", { class: "stacks timeline" }, rows);
}
