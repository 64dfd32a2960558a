// What is said about one frame: the tooltip, the panel of the chosen one, and its stacks as text.

const TOOLTIP_LINES = 6;
const LIST_ROWS = 10;
const COPIED_MS = 1500;

const tooltip = byId("tooltip");
const panel = byId("panel");

function marksOf(frame) {
  return [frame.inlined && "inlined", frame.tail_call && "tail call"].filter(Boolean);
}

// What follows a frame's name in a stack: "cart.c:12 (inlined)"
function placeOf(frame) {
  const place = frame.place === frame.name ? "" : frame.place ?? "";
  return [place, ...marksOf(frame).map((mark) => `(${mark})`)].join(" ").trim();
}

const framesOf = (stack) => stack.frames.map((index) => data.frames[index]).reverse();

function describeStack(stack, role) {
  return describe(stack, role) + (stack.locks ? `. ${stack.locks}` : "");
}

function stackText(stack, role) {
  const lines = framesOf(stack).map((frame) => `    ${frame.name}  ${placeOf(frame)}`.trimEnd());
  return [describeStack(stack, role), ...lines, ""].join("\n");
}

// For pages that have no navigator.clipboard, such as those served over plain HTTP.
function copyByCommand(text) {
  const fill = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  addEventListener("copy", fill);
  const copied = document.execCommand("copy");
  removeEventListener("copy", fill);
  return copied;
}

function copyButton(getText, label = "Copy stack") {
  const made = button("action copy", async () => {
    const text = getText();
    const written = await navigator.clipboard?.writeText(text).then(() => true, () => false);
    made.textContent = written || copyByCommand(text) ? "Copied" : "Could not copy";
    setTimeout(() => (made.textContent = label), COPIED_MS);
  }, label);
  made.ariaLive = "polite";
  return made;
}

function headingOf(node) {
  const { frame } = node;
  const about = frame.about ?? [frame.module, ...marksOf(frame)].filter(Boolean).join(" · ");
  return [element("p", "name", frame.name), element("p", "about", about),
          element("p", "", describe(node))];
}

// Fills `row` with a name, a share, and a bar for the part that `sum` is of `node`.
function fillShareRow(row, name, sum, node) {
  row.append(element("span", "name", name), " ", element("span", "share", shareOf(sum)));
  row.style.setProperty("--share", `${(100 * sum[measure()]) / (node[measure()] || 1)}%`);
  return row;
}

function showTooltip(node, x, y) {
  const lines = linesOf(node).filter((line) => line.frame.place !== node.frame.name);
  tooltip.replaceChildren(...headingOf(node), ...lines.slice(0, TOOLTIP_LINES).map(
    (line) => fillShareRow(element("p", "row"), line.frame.place, line, node)));
  if (lines.length > TOOLTIP_LINES) {
    tooltip.append(element("p", "about", `Click or press Enter for all ${lines.length} lines.`));
  }
  tooltip.hidden = false;
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const leftMax = document.documentElement.clientWidth - width - 8;
  tooltip.style.left = `${Math.max(0, Math.min(x + 12, leftMax))}px`;
  tooltip.style.top = `${Math.max(0, y + height + 24 > innerHeight ? y - height - 16 : y + 18)}px`;
}

function hideTooltip() {
  tooltip.hidden = true;
}

// A titled list that shows its first items, and four times as many with each click on its last row.
function growingList(id, title, items, rowOf) {
  if (!items.length) return "";
  const list = Object.assign(element("div", "", element("h3", "", title)), { id });
  let shown = 0;
  const more = button("more", () => grow().focus());
  const grow = () => {
    const rows = items.slice(shown, Math.max(LIST_ROWS, 4 * shown)).map(rowOf);
    shown += rows.length;
    for (const row of rows) list.append(row);
    more.textContent = `${formatCount(items.length - shown)} more`;
    if (shown < items.length) list.append(more);
    else more.remove();
    return rows[0];
  };
  grow();
  return list;
}

// Shows stacks one at a time, heaviest first. Its `list` function takes the stacks, and starts at
// the view's if that is among them. `onTurn` gets each that the user goes to.
function newStackViewer(onTurn) {
  let [stacks, rank] = [[], 0];
  const [title, figures, frames] = [element("h3"), element("p"), element("ol", "name")];
  const turn = (step) => {
    rank = (rank + step + stacks.length) % stacks.length;
    title.textContent = `Stack ${formatCount(rank + 1)} of ${formatCount(stacks.length)}`;
    figures.textContent = describeStack(stacks[rank], view.role);
    frames.replaceChildren(...framesOf(stacks[rank]).map((frame) =>
      element("li", isLibrary(frame, stacks[rank]) && "library",
              frame.short, " ", element("small", "", placeOf(frame)))));
    return stacks[rank];
  };
  const steps = [signButton("‹", "Previous stack", () => onTurn(turn(-1))),
                 signButton("›", "Next stack", () => onTurn(turn(1)))];
  const copy = copyButton(() => stackText(stacks[rank], view.role));
  const actions = element("div", "actions", title, ...steps, copy);
  const list = (given) => {
    stacks = heaviestFirst(given);
    const linked = view.stack ? stacks.findIndex((stack) => linkOfStack(stack) === view.stack) : -1;
    rank = linked >= 0 ? linked : Math.max(0, stacks.findIndex((stack) => stack.matches));
    for (const step of steps) step.hidden = stacks.length < 2;
    return turn(0);
  };
  return Object.assign(element("div", "", actions, figures, frames), { id: "stack", list });
}

// `choose` takes another node, or null to close the panel.
function drawPanel(node, choose, onTurn) {
  panel.hidden = !node;
  if (!node) return panel.replaceChildren();
  const viewer = newStackViewer(onTurn);
  viewer.list(node.stacks);

  // A line keeps the viewer to its own stacks, until it is pressed again.
  const lineRow = (line) => {
    const row = button("row", () => {
      const pressed = row.ariaPressed !== "true";
      panel.querySelector("[aria-pressed=true]")?.setAttribute("aria-pressed", false);
      row.ariaPressed = pressed;
      onTurn(viewer.list((pressed ? line : node).stacks));
    });
    row.ariaPressed = false;
    return fillShareRow(row, line.frame.place, line, node);
  };
  // These reach the frames that are too narrow for a finger.
  const nodeRow = (under) =>
    fillShareRow(button("row", () => choose(under)), under.frame.short, under, node);
  const relation = view.order === "callers" ? "Calls" : "Called from";

  panel.replaceChildren(
    signButton("×", "Close, and zoom out", () => choose(null)),
    ...headingOf(node),
    growingList("lines", node.frame.file ? "Lines" : "Addresses", linesOf(node), lineRow),
    growingList("under", node.members || !node.parent ? "Frames" : relation,
                nodesUnder(node), nodeRow),
    viewer);
  panel.scrollTop = 0;
}
