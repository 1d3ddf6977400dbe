// Building the page. Text only ever becomes text nodes: nothing is parsed as HTML.
"use strict";

const byId = (id) => document.getElementById(id);

/** `make("p.soft", ...)` is a <p class="soft">. Children are nodes, strings or arrays of them; falsy ones are left out. */
function make(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const child of children.flat(2)) if (child) element.append(child);
  return element;
}

function button(selector, onClick, ...children) {
  return Object.assign(make(selector, ...children), { type: "button", onclick: onClick });
}

const definitions = (pairs) => make("dl", pairs.map(([term, value]) => [make("dt", term), make("dd", value)]));
const countText = (count) => count.toLocaleString("en-US");
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

function sizeText(size) {
  const rounded = Number(size.toPrecision(2));
  return size && (size < 0.01 || size >= 1e4) ? rounded.toExponential().replace("+", "") : String(rounded);
}

let tipOwner = null, ownersPlace = "";

function placeOf(element) {
  const { x, y } = element.getBoundingClientRect();
  return `${x} ${y}`;
}

function showTip(owner, x, y, title, pairs) {
  const tip = byId("tip");
  [tipOwner, ownersPlace] = [owner, placeOf(owner)];
  tip.replaceChildren(make("b", title), definitions(pairs));
  tip.hidden = false;
  const place = (at, size, room) => `${Math.max(0, at + size + 20 > room ? at - size - 14 : at + 14)}px`;
  tip.style.left = place(x, tip.offsetWidth, innerWidth);
  tip.style.top = place(y, tip.offsetHeight, innerHeight);
}

/** With an `owner`, it leaves a tip that another element has shown since. */
function hideTip(owner = tipOwner) {
  if (owner === tipOwner) byId("tip").hidden = true;
}

/** The news of a scroll comes a frame late, perhaps after a tip was shown in the new place. */
function hideTipIfLeftBehind() {
  if (tipOwner && placeOf(tipOwner) !== ownersPlace) hideTip();
}

/** A finger leaves as soon as it is lifted, so what it tapped stays until the next tap. */
function onPointing(element, enter, leave) {
  element.onpointermove = element.onpointerdown = enter;
  element.onpointerleave = ({ pointerType }) => pointerType === "mouse" && leave();
}
