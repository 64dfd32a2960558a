// The report's data, and the view of it, which the address keeps.

// data.frames has {name, short, place, file, module, level, inlined, tail_call} for code, and
// {name, kind, about} for the rest. data.waiters, .holders, .kernel and .cpu each have the {count, time}
// that shares are of, and `stacks` of {count, time, released, locks, allocator, program, own, site,
// frames}, whose frames are indices, outermost first; `site` is that of its call site.
// data.programs has their names, if there are several. data.roles has the words for each of them.
const data = JSON.parse(byId("data").textContent);
const ROLES = data.roles;

// `level` and `own` are an enum frame_kind.
const isLibrary = (frame, stack) => frame.level < stack.own;

const hasLibraryFrames = Object.keys(ROLES).some((role) => data[role].stacks.some(
  (stack) => stack.frames.some((index) => isLibrary(data.frames[index], stack))));

// The switches, by their ids, and the values that make sense for this report.
const CHOICES = {
  role: Object.keys(ROLES).filter((role) => data[role].stacks.length),
  measure: ["count", "time"],
  order: ["callers", "callees"],
  code: hasLibraryFrames ? ["all", "own"] : ["all"],
};

// `frame` is the chosen node's link, `group` a range of its children, such as "5-40", and `stack`
// the link of the one on show. `site` is the link of a call site, which then stands for the search.
const FIRST_VIEW = {
  program: "",
  role: CHOICES.role.includes(data.role) ? data.role : CHOICES.role[0] ?? "waiters",
  measure: data.measure,
  order: "callers",
  code: "all",
  search: "",
  frame: "",
  group: "",
  stack: "",
  site: "",
};

const view = { ...FIRST_VIEW };

// The number of holds says little, so holders are always weighed by the waiting that they caused.
const measure = () => (ROLES[view.role].isCause ? "time" : view.measure);

const shareOf = (sum, of = measure()) => formatShare(sum[of], data[view.role][of]);

// "60 waits (60%), 3.2 s of waiting (74%)"
function describe(sum, role = view.role) {
  const share = (of) => `(${formatShare(sum[of], data[role][of])})`;
  const events = formatCountOf(sum.count, ROLES[role].event);
  const time = `${formatTime(sum.time)} ${ROLES[role].time} ${share("time")}`;
  if (ROLES[role].isCause) return sum.count ? `${time}, ${events}` : time;
  return `${events} ${share("count")}, ${time}` +
    (sum.released ? `, ${formatBytes(sum.released)} given back` : "");
}

// Anything in the address that makes no sense is left as it is at first.
function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const [key, first] of Object.entries(FIRST_VIEW)) {
    const value = given.get(key);
    view[key] = value !== null && (CHOICES[key]?.includes(value) ?? true) ? value : first;
  }
  if (!data.programs.includes(view.program)) view.program = "";
}

function writeAddress(replace) {
  const changed = Object.entries(view).filter(([key, value]) => value !== FIRST_VIEW[key]);
  const fragment = String(new URLSearchParams(changed));
  if (fragment === location.hash.slice(1)) return;
  const address = location.href.split("#")[0] + (fragment && `#${fragment}`);
  try {
    history[replace ? "replaceState" : "pushState"](null, "", address);
  } catch {
    // A sandboxed frame has no history, and browsers refuse very frequent changes.
  }
}
