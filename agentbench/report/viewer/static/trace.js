// An arm's steps: who said what in each, and what it cost.

const PROMPT_SPEAKERS = { user: "The workflow asked", system: "The workflow's instructions", assistant: "The model had said", tool: "A tool had returned" };

const speaker = (who, ...facts) => el("p", { class: "speaker" }, el("strong", {}, who), el("span", { class: "soft" }, facts.filter(Boolean).join(" · ")));
const traceImage = (digest, alt) => el("img", { src: imageUrl(digest), alt, loading: "lazy" });

// A line for each field. The fields of a field follow on its line.
function pairsText(values, between = "\n") {
  const text = (value) => (value?.constructor === Object ? `{ ${pairsText(value, ", ")} }` : JSON.stringify(value));
  return Object.entries(values).map(([name, value]) => `${name}: ${text(value)}`).join(between);
}

function toolCall(event) {
  const hasArguments = Object.keys(event.arguments).length > 0;
  return el("div", { class: "event tool" },
    speaker(`The tool ${event.tool}`, event.on && `on ${spoken(event.on)}`, `${event.seconds.toFixed(2)} s`),
    hasArguments && [soft("Arguments"), el("pre", {}, pairsText(event.arguments)), soft("Result")],
    event.declined ? el("p", {}, `Declined: ${event.declined}`) : el("pre", {}, pairsText(event.result || {})),
    event.overlay && traceImage(event.overlay, "The tool's overlay"));
}

function modelCall(event, arm) {
  const prompt = (turn) => el("div", { class: "event prompt" },
    speaker(PROMPT_SPEAKERS[turn.role] || turn.role),
    el("pre", {}, turn.text),
    turn.images.map((image) => traceImage(image, "What the model saw")));
  const who = event.role ? `The ${event.role} replied` : "The model replied";
  const tokens = `${counted(event.input_tokens)} tokens in, ${counted(event.output_tokens)} out`;
  const thought = event.thinking_tokens > 0 && `${counted(event.thinking_tokens)} of them thinking`;
  const facts = [event.model || arm.model, tokens, thought, `${event.seconds.toFixed(2)} s`, event.truncated && "cut off", event.cached && "from the cache"];
  return [
    event.messages.map(prompt),
    el("div", { class: "event model" },
      speaker(who, ...facts, ...event.notes),
      saidBlock(event.said),
      event.tool_calls.length > 0 && [soft("It called"), el("pre", {}, event.tool_calls.join("\n"))]),
  ];
}

function eventBlock(event, arm) {
  if (event.kind === "tool") return toolCall(event);
  if (event.kind === "model") return modelCall(event, arm);
  if (event.kind === "note") return el("div", { class: "event" }, speaker("Note"), el("p", { class: "plain" }, event.text));
  const named = (names) => names.map(spoken).join(", ") || "nothing";
  return soft(`Given: ${named(event.inputs)}. Added: ${named(event.outputs)}.`);
}

function stepBlock(step, place, arm, isFirstDifference) {
  const count = (kind) => step.events.filter((event) => event.kind === kind).length;
  const calls = ["model", "tool"].filter(count).map((kind) => plural(count(kind), `${kind} call`));
  const seconds = sum(step.events.map((event) => event.seconds || 0));
  const summary = [
    swatch(colourOf(place)), spoken(step.name),
    el("span", { class: "soft" }, [...calls, `${seconds.toFixed(2)} s`].join(" · ")),
    isFirstDifference && chip("First difference", "differs"),
  ];
  return fold(`step.${step.name}`, summary, step.events.map((event) => eventBlock(event, arm)), { open: isFirstDifference, kind: "step" });
}

// The place of the first step at which two arms differ, or -1.
function firstDifference(one, other) {
  if (!one?.steps || !other?.steps) return -1;
  const places = [...Array(Math.max(one.steps.length, other.steps.length)).keys()];
  return places.findIndex((place) => one.steps[place]?.outcome !== other.steps[place]?.outcome);
}

function traceSection(exam, arm, differsAt) {
  const steps = exam.steps.map((step, place) => stepBlock(step, place, arm, place === differsAt));
  const openStep = (place) => {
    steps[place].open = true;
    steps[place].scrollIntoView({ block: "nearest" });
  };
  const timeline = budgetTimeline(exam, arm.budget, openStep);
  return el("div", { class: "trail screen" },
    timeline && [el("h3", {}, "Budget"), timeline],
    steps.length > 0 && [el("h3", {}, "Steps"), steps],
    arm.edges.length > 0 && fold("graph", "The path through the graph", graphFigure(arm.edges, exam)));
}
