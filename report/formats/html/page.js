// The flame graph. Names reach the page only through textContent, so none can become markup.
"use strict";

const ROW_PX = 23;
const NARROW_PX = 3; // Narrower frames are drawn as groups, which open when clicked.
const GROUP_PX = 24;
const LABEL_PX = 28;
const CHARACTER_PX = 7.5;
const SHARE_PX = 64;
const PROGRAM_HUE = 30;
const LIBRARY_HUES = [205, 150, 228, 178, 95];
const LEGEND_MODULES = 5;
const ROLES = {
  waiters: { root: "all waiters", event: "wait", time: "waited" },
  holders: { root: "all holders", event: "hold", time: "of waiting caused" },
  kernel: { root: "all system calls", event: "call", time: "in calls" },
};

const byId = (id) => document.getElementById(id);
const page = document.documentElement;
const graph = byId("graph");
const tooltip = byId("tooltip");

// Frames are {name, place, module, inlined, tail_call, kind}. Stacks are {count, time, released,
// frames}, whose frames are indices, outermost first.
const data = JSON.parse(byId("data").textContent);
const view = { role: data.role, measure: data.measure, order: "callers", root: null, zoom: null };
const nodeOfBox = new WeakMap();

function element(tag, className, text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

const formatCount = (count) => count.toLocaleString("en-US");

function formatTime(ns) {
  const units = [["s", 1e9], ["ms", 1e6], ["us", 1e3]];
  const [unit, scale] = units.find(([, size]) => ns >= size) ?? ["ns", 1];
  return `${formatCount(Number((ns / scale).toPrecision(3)))} ${unit}`;
}

function formatBytes(bytes) {
  const units = [["TiB", 2 ** 40], ["GiB", 2 ** 30], ["MiB", 2 ** 20], ["KiB", 2 ** 10]];
  const [unit, scale] = units.find(([, size]) => bytes >= size) ?? ["B", 1];
  return `${formatCount(Number((bytes / scale).toPrecision(3)))} ${unit}`;
}

function formatShare(part, whole) {
  const percent = whole ? (100 * part) / whole : 0;
  return percent > 0 && percent < 0.1 ? "<0.1%" : `${Number(percent.toFixed(1))}%`;
}

// A name without its parameters and template arguments, as a box has little room.
function shortName(name) {
  if (name.includes("operator") || /^[[<]/.test(name)) return name;
  let depth = 0;
  let short = "";
  for (const character of name.replaceAll("(anonymous namespace)::", "")) {
    if ("<(".includes(character)) depth++;
    else if (depth === 0) short += character;
    else if (">)".includes(character)) depth--;
  }
  return short || name;
}

// The tree

function newNode(frame, parent, stacks = []) {
  const depth = parent ? parent.depth + 1 : 0;
  return { frame, parent, stacks, depth, count: 0, time: 0, released: 0 };
}

function addStack(node, stack) {
  node.stacks.push(stack);
  node.count += stack.count;
  node.time += stack.time;
  node.released += stack.released ?? 0;
}

// Children are made on first use, so drawing takes time only for the nodes that are visible.
function childrenOf(node) {
  if (!node.children) {
    const byName = new Map();
    for (const stack of node.stacks) {
      const index = view.order === "callers" ? node.depth : -1 - node.depth;
      const frame = data.frames[stack.frames.at(index)];
      if (!frame) continue;
      if (!byName.has(frame.key)) byName.set(frame.key, newNode(frame, node));
      const child = byName.get(frame.key);
      child.severalPlaces ||= child.frame.place !== frame.place;
      addStack(child, stack);
    }
    node.children = [...byName.values()];
  }
  return node.children.sort((a, b) => b[view.measure] - a[view.measure]);
}

// One node that replaces several narrow siblings, and has them as its children.
function newGroup(members) {
  const frame = { name: `${formatCount(members.length)} more`, kind: "group" };
  const group = { ...newNode(frame, members[0].parent), children: members };
  for (const member of members) member.stacks.forEach((stack) => addStack(group, stack));
  return group;
}

function visibleChildren(node, pxPerUnit) {
  const visible = [];
  let narrow = [];
  let narrowPx = 0;
  const flush = () => {
    if (narrow.length) visible.push(narrow.length > 1 ? newGroup(narrow) : narrow[0]);
    [narrow, narrowPx] = [[], 0];
  };
  for (const child of childrenOf(node)) {
    const px = child[view.measure] * pxPerUnit;
    if (px >= NARROW_PX) {
      visible.push(child);
    } else {
      narrow.push(child);
      narrowPx += px;
      if (narrowPx >= GROUP_PX) flush();
    }
  }
  flush();
  return visible;
}

// Drawing

// Maps each module to a hue: orange for the program, and blues and greens for the libraries in the
// order of their events.
function assignModuleHues() {
  const weights = new Map();
  for (const stack of [...data.waiters, ...data.holders, ...data.kernel]) {
    for (const index of stack.frames) {
      const module = data.frames[index].module;
      if (module) weights.set(module, (weights.get(module) ?? 0) + stack.count);
    }
  }
  const weight = (module) => (module === data.program ? Infinity : weights.get(module));
  const modules = [...weights.keys()].sort((a, b) => weight(b) - weight(a));
  const hue = (rank) => (rank ? LIBRARY_HUES[(rank - 1) % LIBRARY_HUES.length] : PROGRAM_HUE);
  return new Map(modules.map((module, rank) => [module, hue(rank)]));
}

const moduleHues = assignModuleHues();

function hueOf(frame) {
  const hash = [...frame.name].reduce((sum, c) => (sum * 31 + c.codePointAt(0)) % 1009, 0);
  return moduleHues.get(frame.module) - 9 + (hash % 19);
}

function newBox(node, row, leftPx, widthPx) {
  const { frame } = node;
  const box = element("button", `box ${frame.kind ?? (frame.module ? "" : "plain")}`);
  frame.short ??= shortName(frame.name);
  if (widthPx >= LABEL_PX) box.textContent = frame.short;
  else Object.assign(box, { tabIndex: -1, ariaLabel: frame.short });
  // Show the percentage only if it differs from the parent's and fits beside the name.
  const weight = node[view.measure];
  if (node.parent && weight < node.parent[view.measure] &&
      widthPx >= frame.short.length * CHARACTER_PX + SHARE_PX) {
    box.dataset.share = formatShare(weight, view.root[view.measure]);
  }
  box.classList.toggle("narrow", widthPx < NARROW_PX);
  if (frame.module) box.style.setProperty("--hue", hueOf(frame));
  box.style.top = `${row * ROW_PX}px`;
  box.style.left = `${leftPx}px`;
  box.style.width = `${Math.max(widthPx, 1)}px`;
  box.classList.toggle("match", Boolean(frame.matches));
  box.classList.toggle("leads", node.stacks.some((stack) => stack.matches));
  nodeOfBox.set(box, node);
  return box;
}

function emptyMessage() {
  if (view.role === "holders") return "No holders were recorded.";
  if (view.role === "kernel") {
    return data.kernel_measured ? "No system calls." : "System calls were not measured.";
  }
  if (!data.complete) return "No waits were recorded, but not everything could be seen.";
  return data.role === "kernel" ? "No waits. The cost is in the system calls." : "No waits.";
}

function draw() {
  tooltip.hidden = true;
  if (!view.root.stacks.length) {
    graph.style.height = "";
    graph.replaceChildren(element("p", "", emptyMessage()));
    return;
  }
  const boxes = document.createDocumentFragment();
  const widthPx = graph.clientWidth;
  const pxPerUnit = widthPx / (view.zoom[view.measure] || 1);
  for (let node = view.zoom.parent; node; node = node.parent) {
    boxes.appendChild(newBox(node, node.depth, 0, widthPx)).classList.add("ancestor");
  }
  let rows = 0;
  const pending = [[view.zoom, view.zoom.depth, 0, widthPx]];
  for (const [node, row, leftPx, px] of pending) {
    boxes.append(newBox(node, row, leftPx, px));
    rows = Math.max(rows, row + 1);
    if (node !== view.zoom && (px < NARROW_PX || node.frame.kind === "group")) continue;
    let childLeftPx = leftPx;
    for (const child of visibleChildren(node, pxPerUnit)) {
      const childPx = child[view.measure] * pxPerUnit;
      pending.push([child, row + 1, childLeftPx, childPx]);
      childLeftPx += childPx;
    }
  }
  graph.style.height = `${rows * ROW_PX}px`;
  graph.replaceChildren(boxes);
}

function describe(node) {
  const { event, time } = ROLES[view.role];
  const events = `${formatCount(node.count)} ${event}${node.count === 1 ? "" : "s"}`;
  return `${events} (${formatShare(node.count, view.root.count)}), ` +
    `${formatTime(node.time)} ${time} (${formatShare(node.time, view.root.time)})` +
    (node.released ? `, ${formatBytes(node.released)} released` : "");
}

function showTooltip(box, x, y) {
  const node = nodeOfBox.get(box);
  tooltip.hidden = !node;
  if (!node) return;
  const { frame } = node;
  const where = [
    node.severalPlaces ? `${frame.place} and elsewhere` : frame.place !== frame.name && frame.place,
    !frame.place?.startsWith(`${frame.module}+`) && frame.module,
    frame.inlined && "inlined",
    frame.tail_call && "tail call",
  ];
  tooltip.replaceChildren(
    element("p", "name", frame.name),
    element("p", "where", where.filter(Boolean).join(" · ")),
    element("p", "", describe(node)));
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  tooltip.style.left = `${Math.max(0, Math.min(x + 12, page.clientWidth - width - 8))}px`;
  tooltip.style.top = `${y + height + 24 > innerHeight ? y - height - 12 : y + 18}px`;
}

// Controls

function search() {
  const text = byId("search").value.trim().toLowerCase();
  for (const frame of data.frames) frame.matches = text !== "" && frame.searchText.includes(text);
  const found = newNode(null, null);
  for (const stack of view.root.stacks) {
    stack.matches = stack.frames.some((index) => data.frames[index].matches);
    if (stack.matches) addStack(found, stack);
  }
  graph.classList.toggle("searching", text !== "");
  byId("status").textContent = text
    ? `Matched: ${describe(found)}`
    : "Click a frame to zoom in, and one above it or Esc to zoom out.";
  draw();
}

function rebuild() {
  view.zoom = view.root = newNode({ name: ROLES[view.role].root }, null);
  data[view.role].forEach((stack) => addStack(view.root, stack));
  search();
}

function zoomTo(node) {
  view.zoom = node;
  draw();
}

function setControl(control, value) {
  view[control] = value;
  byId(control).querySelector(`[value=${value}]`).checked = true;
  page.classList.toggle("by-time", view.measure === "time");
}

function toggleTheme() {
  const dark = getComputedStyle(page).colorScheme === "dark";
  page.classList.toggle("dark", !dark);
  page.classList.toggle("light", dark);
}

function onKey(event) {
  if (event.key === "Escape") {
    byId("search").value = "";
    view.zoom = view.root;
    search();
  } else if (event.key === "/" && event.target !== byId("search")) {
    event.preventDefault();
    byId("search").focus();
  }
}

function drawLegend() {
  for (const [module, hue] of [...moduleHues].slice(0, LEGEND_MODULES)) {
    const swatch = element("span", "swatch");
    swatch.style.setProperty("--hue", hue);
    byId("legend").append(swatch, module);
  }
  byId("legend").append(element("span", "swatch operation"), "allocator call");
  if (data.kernel.length) {
    byId("legend").append(element("span", "swatch system-call"), "system call");
  }
}

function start() {
  page.classList.add("running");
  for (const frame of data.frames) {
    frame.key = [frame.name, frame.module, frame.kind].join("\n");
    frame.searchText = [frame.name, frame.place, frame.module].join("\n").toLowerCase();
  }
  for (const control of ["role", "measure", "order"]) {
    setControl(control, view[control]);
    byId(control).addEventListener("change", (event) => {
      setControl(control, event.target.value);
      if (control === "measure") draw();
      else rebuild();
    });
  }
  graph.addEventListener("click", (event) => {
    if (nodeOfBox.has(event.target)) zoomTo(nodeOfBox.get(event.target));
  });
  graph.addEventListener("mousemove", (event) => showTooltip(event.target, event.x, event.y));
  graph.addEventListener("mouseleave", () => (tooltip.hidden = true));
  graph.addEventListener("focusin", (event) => {
    const { left, top } = event.target.getBoundingClientRect();
    showTooltip(event.target, left, top + ROW_PX / 2);
  });
  byId("search").addEventListener("input", search);
  byId("theme").addEventListener("click", toggleTheme);
  addEventListener("keydown", onKey);
  addEventListener("resize", draw);
  drawLegend();
  rebuild();
}

start();
