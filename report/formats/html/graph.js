// Draws the flame graph, and moves the focus in it.

const BOXES_MAX = 4000;
const LABEL_PX = 28;
const CHARACTER_PX = 7.3;
const PROGRAM_HUES = [30, 48, 10];
const LIBRARY_HUES = [205, 150, 228, 178, 95];
const LEGEND_MODULES = 5;

const graph = byId("graph");
const finger = matchMedia("(pointer: coarse)");
const cellOfBox = new WeakMap();
let cells = []; // what is drawn, row by row: {node, row, left, width, above, box}

// The modules of these stacks, by their events, each with whether it has `own` code.
function modulesOf(stacks) {
  const counts = new Float64Array(data.frames.length);
  const own = new Uint8Array(data.frames.length);
  for (const stack of stacks) {
    for (const index of stack.frames) {
      counts[index] += stack.count;
      own[index] |= !isLibrary(data.frames[index], stack);
    }
  }
  const modules = new Map();
  data.frames.forEach(({ module: name }, index) => {
    if (!name || !counts[index]) return;
    if (!modules.has(name)) modules.set(name, { name, count: 0, own: 0 });
    modules.get(name).count += counts[index];
    modules.get(name).own |= own[index];
  });
  return [...modules.values()].sort((a, b) => b.own - a.own || b.count - a.count);
}

// Warm hues for programs, and blues and greens for libraries.
function assignModuleHues() {
  const stacks = CHOICES.role.flatMap((role) => data[role].stacks);
  const names = modulesOf(stacks).map(({ name }) => name);
  const programs = new Set(data.executables);
  const inTurn = (hues) => (name, rank) => [name, hues[rank % hues.length]];
  return new Map([...names.filter((name) => programs.has(name)).map(inTurn(PROGRAM_HUES)),
                  ...names.filter((name) => !programs.has(name)).map(inTurn(LIBRARY_HUES))]);
}

const moduleHues = assignModuleHues();
const hueOf = (module) => moduleHues.get(module) ?? PROGRAM_HUES[0];

function drawLegend() {
  const entry = (kind, text, module) => {
    const swatch = element("span", `swatch ${kind}`);
    swatch.style.setProperty("--hue", hueOf(module));
    return element("span", "", swatch, text);
  };
  const modules = modulesOf(stacksOf(view)).filter(({ own }) => own || view.code === "all");
  byId("legend").replaceChildren(
    ...modules.slice(0, LEGEND_MODULES)
      .map(({ name, own }) => entry(own ? "" : "faint", name, name)),
    CHOICES.code.length > 1 && view.code === "all" ? entry("faint", "faded: library code") : "",
    entry("operation", "allocator call"),
    view.role === "kernel" ? entry("system-call", "system call") : "");
}

// The nodes under this one, with runs of those below `narrowPx` as groups wide enough to hit.
function visibleUnder(node, pxPerUnit, narrowPx) {
  const nodes = nodesUnder(node);
  const [parent, offset] = node.members ? [node.parent, node.from] : [node, 0];
  const groupPx = Math.max(24, 2 * narrowPx);
  const visible = [];
  for (let from = 0, to; from < nodes.length; from = to) {
    let px = nodes[from][measure()] * pxPerUnit;
    const narrow = px < narrowPx;
    for (to = from + 1; narrow && px < groupPx && to < nodes.length; to++) {
      px += nodes[to][measure()] * pxPerUnit;
    }
    const whole = to - from === node.members?.length;
    if (to - from > 1 && !whole) visible.push(groupOf(parent, offset + from, offset + to));
    else for (let i = from; i < to; i++) visible.push(nodes[i]);
  }
  return visible;
}

function layOut(zoom, width, narrowPx) {
  const chain = [];
  for (let node = zoom; node; node = node.parent) chain.unshift(node);
  const laid = [];
  for (const node of chain) {
    laid.push({ node, row: laid.length, left: 0, width, above: laid.at(-1) });
  }

  const pxPerUnit = width / (zoom[measure()] || 1);
  for (let i = chain.length - 1; i < laid.length; i++) {
    const above = laid[i];
    if (above.node !== zoom && (above.width < narrowPx || above.node.members)) continue;
    if (laid.length > BOXES_MAX && narrowPx < width / 8) return layOut(zoom, width, 2 * narrowPx);
    let { left } = above;
    for (const node of visibleUnder(above.node, pxPerUnit, narrowPx)) {
      laid.push({ node, row: above.row + 1, left, width: node[measure()] * pxPerUnit, above });
      left += laid.at(-1).width;
    }
  }
  return laid;
}

// The line and the share, as far as they fit beside the name. The parent's share is not repeated.
function noteOf({ node, width }) {
  const room = width / CHARACTER_PX - node.frame.short.length - 4;
  if (room < 3) return "";
  const share = node.parent && node[measure()] < node.parent[measure()] ? shareOf(node) : "";
  const lines = node.frame.file ? linesOf(node) : [];
  const place = lines.length > 1 ? `${lines.length} lines` : lines[0]?.frame.place ?? "";
  return [`${place}  ${share}`.trim(), share].find((note) => note.length <= room) ?? "";
}

function newBox(cell) {
  const { node, row, left, width } = cell;
  const { frame } = node;
  const box = element("button", `box ${frame.kind ?? ""}`);
  if (width >= LABEL_PX) box.textContent = frame.short;
  box.ariaLabel = `${frame.short}, ${shareOf(node)}`;
  box.tabIndex = -1;
  const note = noteOf(cell);
  if (note) box.dataset.note = note;
  box.style.cssText = `--row:${row};left:${left}px;width:${Math.max(width, 1)}px`;
  if (!frame.kind) {
    box.style.setProperty("--hue", hueOf(frame.module) - 6 + (frame.hash % 13));
    box.classList.toggle("faint", node.stacks.every((stack) => isLibrary(frame, stack)));
  }
  box.classList.toggle("narrow", width < 6);
  if (view.search && node.stacks.some((stack) => stack.matches)) {
    const matches = node.parent && !node.members &&
      node.stacks.some((stack) => stack.matches && frameAt(stack, node.depth).matches);
    box.classList.add(matches ? "match" : "leads");
  }
  cellOfBox.set(box, cell);
  return (cell.box = box);
}

// The graph is one stop for the Tab key: the box that last had the focus.
function makeTabStop(box) {
  graph.querySelector("[tabindex='0']")?.setAttribute("tabindex", -1);
  box.tabIndex = 0;
}

function drawGraph(zoom) {
  const focused = cellOfBox.get(document.activeElement)?.node;
  cells = layOut(zoom, graph.clientWidth, finger.matches ? 16 : 3);
  const boxes = document.createDocumentFragment();
  for (const cell of cells) {
    boxes.appendChild(newBox(cell)).classList.toggle("ancestor", cell.row < zoom.depth);
  }
  graph.classList.toggle("searching", view.search.trim() !== "");
  graph.style.setProperty("--rows", cells.at(-1).row + 1);
  graph.replaceChildren(boxes);

  const { box } = cells.find((cell) => cell.node === focused) ?? cells[zoom.depth];
  makeTabStop(box);
  if (focused) box.focus({ preventScroll: true });
}

// The cell that an arrow key leads to, or else undefined.
function cellBeside(cell, key) {
  const row = cells.filter((other) => other.row === cell.row);
  return {
    ArrowUp: cell.above,
    ArrowDown: cells.find((other) => other.above === cell),
    ArrowLeft: row[row.indexOf(cell) - 1],
    ArrowRight: row[row.indexOf(cell) + 1],
  }[key];
}
