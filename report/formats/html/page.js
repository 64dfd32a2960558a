// Connects the controls to the view, and the view to the page. This is the last of the scripts.

const page = document.documentElement;
const shown = { root: null, chosen: null, found: null };
let typing = false; // The keys of one search make one step in the history.

const isOtherProgram = ({ dataset }) => Boolean(view.program) && dataset.program !== undefined &&
  dataset.program !== view.program;

// Puts each row at the rank that it has by the measure, and shows as many of the chosen program's
// as data-top says.
function placeRows() {
  for (const each of document.querySelectorAll("#findings li, .process")) {
    each.hidden = isOtherProgram(each);
  }
  for (const list of document.querySelectorAll(".ranked")) {
    const rows = [...list.children].sort((a, b) => a.dataset[measure()] - b.dataset[measure()]);
    let next = list.firstElementChild;
    let room = Number(list.dataset.top);
    for (const row of rows) {
      row.hidden = isOtherProgram(row) || room-- <= 0;
      if (row === next) next = row.nextElementSibling;
      else list.insertBefore(row, next);
    }
  }
}

function showControls() {
  for (const control of Object.keys(CHOICES)) {
    const value = control === "measure" ? measure() : view[control];
    byId(control).querySelector(`[value=${value}]`).checked = true;
  }
  byId("measure").querySelector("[value=count]").disabled = ROLES[view.role].isCause;
  if (byId("search").value !== view.search) byId("search").value = view.search;
  byId("program").value = view.program;
  page.classList.toggle("one-program", view.program !== "");
  page.classList.toggle("by-time", measure() === "time");
}

// Where a search that this view lacks has a match, as words and a button that goes there.
function statusOfMiss() {
  const { elsewhere } = shown.found;
  if (elsewhere) {
    const places = [
      elsewhere.role && byId("role").querySelector(`[value=${elsewhere.role}]`).parentNode.textContent,
      "code" in elsewhere && view.code !== "all" && "All frames",
      "program" in elsewhere && view.program && "All programs"].filter(Boolean);
    return ["No match in this view, but there is one under ",
            button("link more", goToMatch, places.join(", ")), "."];
  }
  const matches = matcherFor(view.search);
  const cell = [...document.querySelectorAll("td:first-child, .process .name")]
    .find((each) => matches(searchText(each.textContent)));
  const section = cell?.closest("section");
  if (!section) return ["No frame matches."];
  return ["No frame matches, but a row does under ",
          button("link more", () => section.scrollIntoView(), section.querySelector("h2").textContent), "."];
}

function statusParts() {
  if (view.frame && !shown.chosen) return ["This report does not have the frame in the link."];
  if (view.stack && !shown.chosen?.stacks.some((stack) => linkOfStack(stack) === view.stack)) {
    return ["This report does not have the stack in the link."];
  }
  if (view.search.trim()) {
    return shown.found.stacks.length ? [`Matched: ${describe(shown.found)}`] : statusOfMiss();
  }
  if (!shown.root.stacks.length) return [`${view.program} has no stacks of this kind.`];
  return [finger.matches ? "Tap a frame to zoom in, and to see its lines and stacks."
    : "Click a frame, or use the arrow keys and Enter, for its lines and stacks. Esc zooms out."];
}

// The address follows the panel's stack, with no step in the history.
function noteStack(stack) {
  view.stack = shown.view.stack = linkOfStack(stack);
  writeAddress(true);
}

// Brings the page in line with the view, redoing only what depends on a part that has changed.
function render() {
  const now = { ...view, measure: measure() };
  const changed = (...keys) => keys.some((key) => shown.view?.[key] !== now[key]);
  const tree = ["role", "order", "code", "program"];

  showControls();
  if (changed("measure", "program")) placeRows();
  if (changed(...tree)) {
    shown.root = newRoot();
    drawLegend();
  }
  if (changed(...tree, "search", "site")) shown.found = markMatches(shown.root);
  if (changed(...tree, "measure", "frame", "group", "stack")) {
    if (panel.contains(document.activeElement)) cells[0].box.focus({ preventScroll: true });
    shown.chosen = chosenNode(shown.root);
    drawPanel(shown.chosen, chooseAndFocus, noteStack);
  }
  shown.view = now;
  byId("status").replaceChildren(...statusParts());
  drawGraph(shown.chosen ?? shown.root);
  hideTooltip();
}

function change(parts, isTyped = false) {
  Object.assign(view, parts);
  writeAddress(isTyped && typing);
  typing = isTyped;
  render();
}

function chooseAndFocus(node, stack) {
  change(linkTo(node, stack));
  cells[node?.depth ?? 0].box.focus();
  hideTooltip();
}

function onSwitch(control, value) {
  // A link to a frame holds only in its own tree, and one to a group only in its own ranking.
  change({ [control]: value, ...(control === "measure" ? { group: "" } : linkTo(null)) });
}

// A program with no stacks of the kind on show is shown by those that it has.
function chooseProgram(program) {
  const role = [view.role, ...CHOICES.role].find((each) => stacksOf({ role: each, program }).length);
  change({ program, role: role ?? view.role, ...linkTo(null) });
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

// Goes to the heaviest stack that matches, at its matching frame, and to its view if need be.
function goToMatch() {
  if (shown.found.elsewhere) change({ ...shown.found.elsewhere, ...linkTo(null) });
  const [stack] = heaviestFirst(shown.found.stacks);
  if (!stack) return;
  let depth = 1;
  while (depth < stack.path.length && !frameAt(stack, depth).matches) depth++;
  chooseAndFocus(nodeOfStack(shown.root, stack, depth), stack);
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const inSearch = event.target === byId("search");
  if (event.key === "Escape") change({ search: "", site: "", ...linkTo(null) });
  else if (event.key === "/" && !inSearch) byId("search").select();
  else if (event.key === "Enter" && inSearch) goToMatch();
  else return;
  event.preventDefault();
}

function showInGraph(role, stack) {
  Object.assign(view, { role, ...linkTo(null) });
  chooseAndFocus(nodeOfStack(newRoot(), stack, Infinity), stack);
}

function addActions() {
  for (const site of document.querySelectorAll("#call-sites .site")) {
    const find = () => {
      const { role } = byId("call-sites").dataset;
      const link = linkOfSite(data[role].stacks[site.dataset.site]);
      change({ role, search: site.textContent, site: link, ...linkTo(null) });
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
  for (const row of data.programs.length ? document.querySelectorAll(".process[data-program]") : []) {
    const name = row.querySelector(".name");
    const toggle = () => chooseProgram(view.program ? "" : row.dataset.program);
    name.append(button("link", toggle, ...name.childNodes));
    name.title = "Show only this program, or all again";
  }
}

function toggleTheme() {
  const dark = getComputedStyle(page).colorScheme === "dark";
  page.classList.toggle("dark", !dark);
  page.classList.toggle("light", dark);
}

// The bars are one stop for the Tab key, at first the one with most time lost.
function startTimeline() {
  const bars = byId("bars");
  if (!bars) return;
  const lost = (bar) => parseFloat(bar.style.getPropertyValue("--time"));
  const tell = (text) => (byId("bar").textContent = text);
  for (const bar of bars.children) Object.assign(bar, { tabIndex: -1, role: "img", ariaLabel: bar.title });
  [...bars.children].reduce((most, bar) => (lost(bar) > lost(most) ? bar : most)).tabIndex = 0;
  bars.addEventListener("pointerover", ({ target }) => tell(target.title));
  bars.addEventListener("mouseleave", () => tell(""));
  bars.addEventListener("focusin", ({ target }) => {
    bars.querySelector("[tabindex='0']").tabIndex = -1;
    target.tabIndex = 0;
    tell(target.title);
  });
  bars.addEventListener("keydown", (event) => {
    const next = { ArrowLeft: event.target.previousElementSibling, Home: bars.firstElementChild,
                   ArrowRight: event.target.nextElementSibling, End: bars.lastElementChild }[event.key];
    if (!next || event.altKey || event.metaKey) return;
    event.preventDefault();
    next.focus();
  });
}

function startGraph() {
  for (const [control, values] of Object.entries(CHOICES)) {
    for (const input of byId(control).querySelectorAll("input")) {
      if (!values.includes(input.value)) input.parentNode.remove();
    }
    byId(control).hidden = values.length < 2;
    byId(control).addEventListener("change", (event) => onSwitch(control, event.target.value));
  }
  byId("program").append(new Option("All programs", ""),
                         ...data.programs.map((name) => new Option(name, name)));
  byId("program").hidden = !data.programs.length;
  byId("program").addEventListener("change", (event) => chooseProgram(event.target.value));
  byId("search").addEventListener(
    "input", (event) => change({ search: event.target.value, site: "" }, true));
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
for (const setting of document.querySelectorAll(".environment")) {
  setting.after(copyButton(() => setting.textContent, "Copy setting"));
}
startTimeline();
if (CHOICES.role.length) startGraph();
