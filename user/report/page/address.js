
// A view is all that the user has chosen. Its only store is the page's address, after the #, so a reload or Back shows
// it again, and a link to it can be passed on with the file.

const FINDINGS = "findings";
const NO_FILTERS = { pod: "", pid: "", thread: "", endpoint: "", trace: "", from: null, to: null };
const NO_FOCUS = { card: "", search: "", zoom: [] };

class Address {
  constructor(data) {
    const { threads, lines, idle } = data.options;
    this.kinds = [...(data.findings ? [FINDINGS] : []), ...data.series.map((series) => series.name)];
    this.first = {
      kind: data.findings && !data.options.kind ? FINDINGS : data.chosen, ...NO_FILTERS, ...NO_FOCUS, panel: "", sort: "",
      self: false, reversed: false, lines: !!lines, threads: !!threads, idle: !!idle, lanes: false, allocated: false,
    };
    this.hasTimes = data.end > data.start;
  }

  // Whatever makes no sense is left as it is at first.
  parse(hash) {
    const view = { ...this.first };
    for (const [name, text] of new URLSearchParams(hash.slice(1))) {
      if (!Object.hasOwn(view, name)) continue;
      if (name === "zoom") view.zoom = text.split(".").map((step) => parseInt(step, 36)).filter(Boolean);
      else if (name === "from" || name === "to") view[name] = this.hasTimes && Number.isFinite(parseFloat(text)) ? Math.round(parseFloat(text) * 1e9) : null;
      else view[name] = typeof view[name] === "boolean" ? text !== "0" : text;
    }
    if (!this.kinds.includes(view.kind)) view.kind = this.first.kind;
    if ((view.from ?? -Infinity) >= (view.to ?? Infinity)) view.from = view.to = null;
    return view;
  }

  format(view) {
    const parts = new URLSearchParams();
    for (const [name, first] of Object.entries(this.first)) {
      const value = view[name];
      if (name === "zoom" ? !value.length : value === first) continue;
      parts.set(name, name === "zoom" ? value.map((step) => step.toString(36)).join(".") : typeof value === "number" ? value / 1e9
        : typeof value === "boolean" ? +value : value);
    }
    return `#${parts}`;
  }
}

const quoteForShell = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

// The command that prints the same selection as text, or nothing if there is none.
function commandOf(profile, view, filter) {
  const { data } = profile, chosen = new Map();
  const moment = (ns) => (ns >= 0 ? `${(ns / 1e9).toFixed(9).replace(/\.?0*$/, "")}s` : new Date(data.originMs + ns / 1e6).toISOString());
  if (!data.inputs.length || (view.endpoint && !data.endpointsAreLabels)) return "";
  if (view.from !== null) chosen.set("--from", moment(view.from));
  if (view.to !== null) chosen.set("--to", moment(view.to));
  if (view.pod) chosen.set("--pod", view.pod);
  if (view.pid) chosen.set("--pid", profile.isDiff ? data.processes.filter((_, i) => filter.processes[i]).map(({ pid }) => pid).filter(Boolean).join(",") : view.pid);
  if (view.thread) chosen.set("--thread", view.thread);
  if (view.trace) chosen.set("--trace", view.trace);
  // Lists of one option are alternatives, so the page's narrower choice replaces the one that it was made with.
  const options = [...data.filters.filter(([option]) => !chosen.has(option)), ...chosen];
  if (view.endpoint) options.push(["--label", `endpoint=${view.endpoint}`]);
  const switches = ["lines", "threads", "idle"].filter((name) => view[name]).map((name) => `--${name}`);
  const kind = view.kind === FINDINGS ? [] : ["-e", view.kind];
  return ["weft", profile.isDiff ? "diff" : "report", ...data.inputs, ...kind, ...options.flat(), ...switches].map(quoteForShell).join(" ");
}
