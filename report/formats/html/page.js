// Connects the controls to the view, and the view to the page. This is the last of the scripts.

const page = document.documentElement;
const shown = { root: null, chosen: null, found: null };
let typing = false; // The keys of one search make one step in the history.

// Puts each row at the rank that it has by the measure, and shows as many as data-top says.
function placeRows() {
  for (const list of document.querySelectorAll(".ranked")) {
    const rows = [...list.children].sort((a, b) => a.dataset[measure()] - b.dataset[measure()]);
    let next = list.firstElementChild;
    rows.forEach((row, rank) => {
      row.hidden = rank >= Number(list.dataset.top ?? Infinity);
      if (row === next) next = row.nextElementSibling;
      else list.insertBefore(row, next);
    });
  }
}

function showControls() {
  for (const control of Object.keys(CHOICES)) {
    const value = control === "measure" ? measure() : view[control];
    byId(control).querySelector(`[value=${value}]`).checked = true;
  }
  byId("measure").querySelector("[value=count]").disabled = ROLES[view.role].isCause;
  if (byId("search").value !== view.search) byId("search").value = view.search;
  page.classList.toggle("by-time", measure() === "time");
}

function statusText() {
  if (view.frame && !shown.chosen) return "This report does not have the frame in the link.";
  if (view.search.trim()) {
    if (shown.found.stacks.length) return `Matched: ${describe(shown.found)}`;
    return view.code === "own" ? "No frame of your code matches." : "No frame matches.";
  }
  return finger.matches ? "Tap a frame to zoom in, and to see its lines and stacks."
    : "Click a frame, or use the arrow keys and Enter, for its lines and stacks. Esc zooms out.";
}

// Brings the page in line with the view, redoing only what depends on a part that has changed.
function render() {
  const now = { ...view, measure: measure() };
  const changed = (...keys) => keys.some((key) => shown.view?.[key] !== now[key]);
  const tree = ["role", "order", "code"];

  showControls();
  if (changed("measure")) placeRows();
  if (changed(...tree)) {
    shown.root = newRoot();
    drawLegend();
  }
  if (changed(...tree, "search")) shown.found = markMatches(shown.root);
  if (changed(...tree, "measure", "frame", "group")) {
    if (panel.contains(document.activeElement)) cells[0].box.focus({ preventScroll: true });
    shown.chosen = chosenNode(shown.root);
    drawPanel(shown.chosen, chooseAndFocus);
  }
  shown.view = now;
  byId("status").textContent = statusText();
  drawGraph(shown.chosen ?? shown.root);
  hideTooltip();
}

function change(parts, isTyped = false) {
  Object.assign(view, parts);
  writeAddress(isTyped && typing);
  typing = isTyped;
  render();
}

function chooseAndFocus(node) {
  change(linkTo(node));
  cells[node?.depth ?? 0].box.focus();
  hideTooltip();
}

function onSwitch(control, value) {
  // A link to a frame holds only in its own tree, and one to a group only in its own ranking.
  change({ [control]: value, ...(control === "measure" ? { group: "" } : linkTo(null)) });
}

function onBoxClick({ target }) {
  const node = cellOfBox.get(target)?.node;
  if (node) chooseAndFocus(node === shown.root && shown.chosen ? null : node);
}

function onBoxKey(event) {
  if (!event.key.startsWith("Arrow") || event.altKey || event.metaKey) return;
  event.preventDefault();
  cellBeside(cellOfBox.get(event.target), event.key)?.box.focus();
}

// The tooltip of the box that has the keyboard's focus, while that is on the screen.
function showFocusTooltip() {
  const box = graph.querySelector(":focus-visible");
  const { left, top, bottom, height } = box?.getBoundingClientRect() ?? {};
  if (bottom > 0 && top < innerHeight) showTooltip(cellOfBox.get(box).node, left, top + height / 2);
  else hideTooltip();
}

function onPointerMove({ target, pointerType, x, y }) {
  const node = pointerType !== "touch" && cellOfBox.get(target)?.node;
  if (node) showTooltip(node, x, y);
  else hideTooltip();
}

// Goes to the matching frame of the heaviest stack that has one.
function chooseBestMatch() {
  const [stack] = heaviestFirst(shown.found.stacks);
  if (!stack) return;
  let depth = 1;
  while (!frameAt(stack, depth).matches) depth++;
  chooseAndFocus(nodeOfStack(shown.root, stack, depth));
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const inSearch = event.target === byId("search");
  if (event.key === "Escape") change({ search: "", ...linkTo(null) });
  else if (event.key === "/" && !inSearch) byId("search").select();
  else if (event.key === "Enter" && inSearch) chooseBestMatch();
  else return;
  event.preventDefault();
}

function showInGraph(role, stack) {
  Object.assign(view, { role, ...linkTo(null) });
  chooseAndFocus(nodeOfStack(newRoot(), stack, Infinity));
}

function addActions() {
  for (const site of document.querySelectorAll("#call-sites .site")) {
    const find = () => {
      change({ role: byId("call-sites").dataset.role, search: site.textContent, ...linkTo(null) });
      byId("search").focus({ preventScroll: true });
      byId("flame").scrollIntoView();
    };
    site.append(button("link", find, ...site.childNodes));
    site.title = "Mark it in the graph";
  }
  for (const row of document.querySelectorAll("[data-stack]")) {
    const { role } = row.closest("[data-role]").dataset;
    const stack = data[role].stacks[row.dataset.stack];
    row.querySelector("summary").after(element("div", "actions",
      copyButton(() => stackText(stack, role)),
      button("action", () => showInGraph(role, stack), "Show in the graph")));
  }
}

function toggleTheme() {
  const dark = getComputedStyle(page).colorScheme === "dark";
  page.classList.toggle("dark", !dark);
  page.classList.toggle("light", dark);
}

function startTimeline() {
  const bars = byId("bars");
  bars?.addEventListener("pointerover", ({ target }) => (byId("bar").textContent = target.title));
  bars?.addEventListener("mouseleave", () => (byId("bar").textContent = ""));
}

function startGraph() {
  for (const [control, values] of Object.entries(CHOICES)) {
    for (const input of byId(control).querySelectorAll("input")) {
      if (!values.includes(input.value)) input.parentNode.remove();
    }
    byId(control).hidden = values.length < 2;
    byId(control).addEventListener("change", (event) => onSwitch(control, event.target.value));
  }
  byId("search").addEventListener("input", (event) => change({ search: event.target.value }, true));
  graph.addEventListener("click", onBoxClick);
  graph.addEventListener("keydown", onBoxKey);
  graph.addEventListener("pointermove", onPointerMove);
  graph.addEventListener("pointerleave", hideTooltip);
  graph.addEventListener("focusout", hideTooltip);
  graph.addEventListener("focusin", ({ target }) => {
    makeTabStop(target);
    showFocusTooltip();
  });
  addEventListener("scroll", () => tooltip.hidden || showFocusTooltip());
  addEventListener("keydown", onKey);
  addEventListener("resize", render);
  const follow = () => {
    typing = false;
    readAddress();
    render();
  };
  addEventListener("popstate", follow);
  prepareFrames();
  addActions();
  follow();
  if (view.frame || view.search) byId("flame").scrollIntoView();
}

page.classList.add("running");
byId("theme").addEventListener("click", toggleTheme);
startTimeline();
if (CHOICES.role.length) startGraph();
