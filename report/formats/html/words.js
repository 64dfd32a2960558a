// Elements and figures. Names reach the page only as text nodes, so none can become markup.
"use strict";

const byId = (id) => document.getElementById(id);

function element(tag, className, ...content) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...content);
  return made;
}

function button(className, onclick, ...content) {
  return Object.assign(element("button", className, ...content), { type: "button", onclick });
}

function signButton(sign, ariaLabel, onclick) {
  return Object.assign(button("action", onclick, sign), { ariaLabel });
}

const formatCount = new Intl.NumberFormat("en-US").format;
const formatCountOf = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;

// The graph adds stacks up as it is used, so its figures can't be formatted beforehand. These
// round as display/figures.c does, where printf() takes an exact half to the even digit.
function fixed(value, places) {
  const isHalf = (value * 2 ** (places + 1)) % 2 === 1;
  const even = (2 * Math.round((value * 10 ** places) / 2)) / 10 ** places;
  return (isHalf ? even : value).toFixed(places);
}

function formatTime(ns) {
  const [unit, size, , decimalsBelow] = data.units.find(([, scale, limit]) => ns / scale < limit);
  return `${fixed(ns / size, ns / size < decimalsBelow ? 1 : 0)} ${unit}`;
}

function formatBytes(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  const power = Math.max(0, units.findLastIndex((_, each) => bytes >= 1024 ** each));
  const value = bytes / 1024 ** power;
  return `${fixed(value, value < 10 && Math.round(value * 10) % 10 ? 1 : 0)} ${units[power]}`;
}

function formatShare(part, whole) {
  const percent = whole ? (100 * Math.min(part, whole)) / whole : 0;
  if (percent > 0 && percent < 1) return "<1%";
  return percent > 99 && part < whole ? ">99%" : `${fixed(percent, 0)}%`;
}
