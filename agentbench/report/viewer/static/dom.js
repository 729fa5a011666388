"use strict";
// Builds elements. Text only ever becomes text nodes, so nothing in a run can be markup.

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return node;
}

const el = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function refill(node, ...children) {
  node.replaceChildren();
  return filled(node, {}, children);
}

const soft = (...children) => el("p", { class: "soft" }, ...children);
const card = (title, ...children) => el("section", { class: "card" }, el("h2", {}, title), ...children);
const bar = (...children) => el("div", { class: "bar" }, ...children);
const chip = (text, kind = "") => text && el("span", { class: `chip ${kind}` }, text);
const scrolling = (...children) => el("div", { class: "scroll" }, ...children);

const spoken = (name) => name.replaceAll("_", " ");
const capitalised = (name) => spoken(name.charAt(0).toUpperCase() + name.slice(1));
const counted = (number) => number.toLocaleString("en");
const plural = (count, noun) => `${counted(count)} ${noun}${count === 1 ? "" : "s"}`;
const fixed = (number, decimals) =>
  number.toLocaleString("en", { minimumFractionDigits: decimals, maximumFractionDigits: decimals });
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

// Okabe and Ito's colours, which readers with any colour vision can tell apart.
const COLOURS = ["#0b8fd6", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#9a8f00", "#8c6bb1"];
const colourOf = (place) => COLOURS[place % COLOURS.length];
const swatch = (colour, kind = "") => el("i", { class: `swatch ${kind}`, style: `--colour: ${colour}` });

// How an answer is marked, by whether it is right.
const MARKS = { true: { kind: "right", sign: "✓ " }, false: { kind: "wrong", sign: "✗ " }, null: { kind: "", sign: "" } };

function picker(label, choices, current, change) {
  const option = ([value, text]) => el("option", { value, selected: String(value) === String(current) }, text);
  return el("select", { "aria-label": label, change: (event) => change(event.target.value) }, choices.map(option));
}

function toggle(label, checked, change, ...beside) {
  const box = el("input", { type: "checkbox", checked, change: (event) => change(event.target.checked) });
  return el("label", {}, box, ` ${label}`, beside);
}

function grid(head, rows) {
  const body = el("tbody", {}, rows.map((cells) => el("tr", {}, cells)));
  return el("table", {}, el("thead", {}, el("tr", {}, head)), body);
}

// A path may break after a slash, and nowhere else.
const pathText = (path) => path.split(/(?<=\/)/).map((part) => [el("span", { class: "whole" }, part), el("wbr")]);
