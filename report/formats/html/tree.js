// The tree of the view's stacks. A node is one function, with all its lines, in one place.

const HASH_FACTOR = 131071;
const HASH_MODULUS = 2 ** 35 - 31; // a prime whose product with the factor is still exact

const mix = (hash, value) => (hash * HASH_FACTOR + value) % HASH_MODULUS;

function hashOf(...texts) {
  const text = texts.join("\n");
  let hash = 0;
  for (let i = 0; i < text.length; i++) hash = mix(hash, text.charCodeAt(i));
  return hash;
}

function prepareFrames() {
  const functions = new Map();
  for (const frame of data.frames) {
    const key = [frame.name, frame.module, frame.kind].join("\n");
    if (!functions.has(key)) {
      functions.set(key, frame);
      frame.hash = hashOf(key);
    }
    frame.function = functions.get(key); // the first frame of the same function
    frame.short ??= frame.name;
  }
}

// A stack is known by its lines too, so it is told from the others of its node.
function linkOfStack(stack) {
  const lineHash = (frame) => (frame.lineHash ??= hashOf(frame.function.hash, frame.place, frame.file));
  return (stack.link ??= stack.frames.reduce(
    (hash, index) => mix(hash, lineHash(data.frames[index])), hashOf(stack.allocator)).toString(36));
}

// Without lines, a function is one site.
function linkOfSite(stack) {
  const frame = data.frames[stack.site];
  return (stack.siteLink ??= frame ? hashOf(frame.name, frame.file, stack.program).toString(36) : "");
}

// The frame of a stack in a row of the graph, whose root is row 0.
function frameAt(stack, depth) {
  return data.frames[stack.path.at(view.order === "callers" ? depth - 1 : -depth)];
}

const newSum = (fields) => ({ stacks: [], count: 0, time: 0, released: 0, ...fields });

function addStack(sum, stack) {
  sum.stacks.push(stack);
  sum.count += stack.count;
  sum.time += stack.time;
  sum.released += stack.released ?? 0;
}

function newNode(frame, parent, stacks = []) {
  const node = newSum({ frame, parent, depth: 0, hash: 0 });
  if (parent) Object.assign(node, { depth: parent.depth + 1, hash: mix(parent.hash, frame.hash) });
  for (const stack of stacks) addStack(node, stack);
  return node;
}

const stacksOf = ({ role, program }) =>
  data[role].stacks.filter((stack) => !program || stack.program === program);

// Those of a stack's frames that a view shows.
const pathOf = (stack, { code }) => (code === "all" ? stack.frames
  : stack.frames.filter((index) => !isLibrary(data.frames[index], stack)));

// Also gives each stack its `path`.
function newRoot() {
  const stacks = stacksOf(view);
  for (const stack of stacks) stack.path = pathOf(stack, view);
  const { root: name } = ROLES[view.role];
  return newNode({ name, short: name, kind: "plain" }, null, stacks);
}

function heaviestFirst(sums) {
  const [first, second] = measure() === "time" ? ["time", "count"] : ["count", "time"];
  return sums.toSorted((a, b) => b[first] - a[first] || b[second] - a[second]);
}

// Children are made on first use, so drawing takes time only for the nodes that are visible.
function childrenOf(node) {
  if (!node.children) {
    node.children = new Map();
    for (const stack of node.stacks) {
      const frame = frameAt(stack, node.depth + 1)?.function;
      if (!frame) continue;
      if (!node.children.has(frame)) node.children.set(frame, newNode(frame, node));
      addStack(node.children.get(frame), stack);
    }
  }
  node.ranked ??= {};
  return (node.ranked[measure()] ??= heaviestFirst([...node.children.values()]));
}

// One node that stands for the children of `parent` from rank `from` up to `to`.
function groupOf(parent, from, to) {
  const key = `${measure()} ${from}-${to}`;
  parent.groups ??= new Map();
  if (!parent.groups.has(key)) {
    const members = childrenOf(parent).slice(from, to);
    const name = `${formatCount(members.length)} small frames`;
    const group = newNode({ name, short: name, kind: "group" }, parent,
                          members.flatMap((member) => member.stacks));
    parent.groups.set(key, Object.assign(group, { from, to, members }));
  }
  return parent.groups.get(key);
}

// The nodes in the row below this one.
const nodesUnder = (node) => node.members ?? childrenOf(node);

// A sum for each line of the node's function, with a `frame` at that line.
function linesOf(node) {
  if (!node.lines) {
    node.lines = new Map();
    for (const stack of node.frame.place ? node.stacks : []) {
      const frame = frameAt(stack, node.depth);
      if (!node.lines.has(frame.place)) node.lines.set(frame.place, newSum({ frame }));
      addStack(node.lines.get(frame.place), stack);
    }
  }
  return heaviestFirst([...node.lines.values()]);
}

function nodeOfStack(root, stack, depth) {
  let node = root;
  while (node.depth < depth && frameAt(stack, node.depth + 1)) {
    childrenOf(node);
    node = node.children.get(frameAt(stack, node.depth + 1).function);
  }
  return node;
}

// The part of the view that chooses a node. It is made of names, so it also fits a later report.
function linkTo(node, stack) {
  if (node?.members) return { ...linkTo(node.parent), group: `${node.from}-${node.to}` };
  return { frame: node ? `${node.depth}-${node.hash.toString(36)}` : "", group: "",
           stack: stack ? linkOfStack(stack) : "" };
}

// The node that the view chooses; null if it has none, or one that this report lacks.
function chosenNode(root) {
  const link = /^(\d{1,6})-([0-9a-z]{1,8})$/.exec(view.frame);
  if (!link) return null;
  const [depth, wanted] = [Number(link[1]), parseInt(link[2], 36)];
  const stack = root.stacks.find((each) => {
    let hash = 0;
    for (let row = 1; row <= depth; row++) {
      const frame = frameAt(each, row);
      if (!frame) return false;
      hash = mix(hash, frame.function.hash);
    }
    return hash === wanted;
  });
  if (!stack) return null;
  const node = nodeOfStack(root, stack, depth);
  const [from, to] = /^(\d+)-(\d+)$/.exec(view.group)?.slice(1).map(Number) ?? [];
  return from < to && to <= childrenOf(node).length ? groupOf(node, from, to) : node;
}

// A text matches if it has every word. An ellipsis parts words too.
// "cart.c:12" is not line 120.
function matcherFor(search) {
  const tests = search.toLowerCase().split(/\s|\.{3}|…/).filter(Boolean).map((word) => {
    const place = /^\(?(.*:\d+)\)?$/.exec(word)?.[1];
    return place ? `${place}\n` : word;
  });
  return (text) => tests.length > 0 && tests.every((test) => text.includes(test));
}

const searchText = (...names) => [...names, ""].join("\n").toLowerCase();

const textOfFrame = (frame) =>
  (frame.searchText ??= searchText(frame.name, frame.short, frame.place, frame.file, frame.module));

// What a stack's row in its list shows, such as "brk from free in trim", and its locks.
function textOfRow(stack) {
  const [call, operation] = stack.frames.slice(-2).reverse().map((index) => data.frames[index]);
  return (stack.searchText ??= searchText(
    stack.program, stack.allocator, stack.locks, call.name,
    call.kind === "system-call" ? operation.name : "") +
    (stack.site === undefined ? "" : textOfFrame(data.frames[stack.site])));
}

// Sets `matches` in every frame, and gives a test for a stack and its path.
function searchFor(search) {
  const matches = matcherFor(search);
  const marks = data.frames.map((frame) => (frame.matches = matches(textOfFrame(frame))));
  const matchesRow = matcherFor(search.replace(/(?<=\s)(in|from)(?=\s)/g, ""));
  if (view.site) return (stack) => linkOfSite(stack) === view.site;
  return (stack, path) => path.some((index) => marks[index]) || matchesRow(textOfRow(stack));
}

// Sets `matches` in the root's stacks, and gives the sum of those. If there are none, its
// `elsewhere` is the part of the view to change for some.
function markMatches(root) {
  const matches = view.search.trim() ? searchFor(view.search) : () => false;
  const found = newSum();
  for (const stack of root.stacks) {
    stack.matches = matches(stack, stack.path);
    if (stack.matches) addStack(found, stack);
  }
  const wider = [{ code: "all" }, { program: "" }, { code: "all", program: "" }];
  const others = [...wider, ...[{}, ...wider].flatMap(
    (parts) => CHOICES.role.map((role) => ({ ...parts, role })))];
  const hasMatch = (other) => stacksOf(other).some((stack) => matches(stack, pathOf(stack, other)));
  if (view.search.trim() && !found.stacks.length) {
    found.elsewhere = others.find((parts) => hasMatch({ ...view, ...parts }));
  }
  return found;
}
