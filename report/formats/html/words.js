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

// This and formatBytes() round as display/figures.c does, so that a figure reads the same all over.
function formatTime(ns) {
  const [unit, size, , decimalsBelow] = [
    ["ns", 1, 999.5, 0], ["us", 1e3, 999.5, 9.95], ["ms", 1e6, 999.5, 9.95],
    ["s", 1e9, 599.5, 99.95], ["min", 60e9, 119.5, 99.95], ["h", 3600e9, Infinity, 99.95],
  ].find(([, scale, limit]) => ns / scale < limit);
  return `${(ns / size).toFixed(ns / size < decimalsBelow ? 1 : 0)} ${unit}`;
}

function formatBytes(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  const power = Math.max(0, units.findLastIndex((_, each) => bytes >= 1024 ** each));
  const value = bytes / 1024 ** power;
  return `${Number(value.toFixed(value < 10 ? 1 : 0))} ${units[power]}`;
}

function formatShare(part, whole) {
  const percent = whole ? (100 * Math.min(part, whole)) / whole : 0;
  if (percent > 0 && percent < 0.1) return "<0.1%";
  if (percent > 99.9 && part < whole) return ">99.9%";
  return `${Number(percent.toFixed(1))}%`;
}
