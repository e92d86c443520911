// A view is all that the user has chosen. Its only store is the page's address, after the #, so a reload or Back shows
// it again, and a link to it can be passed on with the file.

const FINDINGS = "findings";
const NO_FILTERS = { pod: "", pid: "", thread: "", endpoint: "", trace: "", from: null, to: null };
const NO_FOCUS = { card: "", search: "", zoom: [] };

class Address {
  constructor(data) {
    const { threads, lines, idle } = data.options;
    this.hasFindings = Boolean(data.findings ?? data.series[0].changes);
    this.kinds = [...(this.hasFindings ? [FINDINGS] : []), ...data.series.map((series) => series.name)];
    this.first = {
      kind: this.hasFindings && !data.options.kind ? FINDINGS : data.chosen,
      ...NO_FILTERS,
      ...NO_FOCUS,
      panel: "",
      sort: "",
      self: false,
      reversed: false,
      lines: !!lines,
      threads: !!threads,
      idle: !!idle,
      lanes: false,
      allocated: false,
    };
    this.hasTimes = data.end > data.start;
  }

  // A zoom is written as its steps in base 36, a time in seconds, and a switch as 0 or 1.
  parseValue(name, text) {
    if (name === "zoom")
      return text
        .split(".")
        .map((step) => parseInt(step, 36))
        .filter(Boolean);
    if (name === "from" || name === "to")
      return this.hasTimes && Number.isFinite(parseFloat(text)) ? Math.round(parseFloat(text) * 1e9) : null;
    return typeof this.first[name] === "boolean" ? text !== "0" : text;
  }

  static formatValue(value) {
    if (Array.isArray(value)) return value.map((step) => step.toString(36)).join(".");
    if (typeof value === "number") return String(value / 1e9);
    return typeof value === "boolean" ? String(Number(value)) : value;
  }

  // Whatever makes no sense is left as it is at first.
  parse(hash) {
    const view = { ...this.first };
    for (const [name, text] of new URLSearchParams(hash.slice(1)))
      if (Object.hasOwn(view, name)) view[name] = this.parseValue(name, text);
    if (!this.kinds.includes(view.kind)) view.kind = this.first.kind;
    if ((view.from ?? -Infinity) >= (view.to ?? Infinity)) view.from = view.to = null;
    return view;
  }

  format(view) {
    const parts = new URLSearchParams();
    for (const [name, first] of Object.entries(this.first)) {
      const text = Address.formatValue(view[name]);
      if (text !== Address.formatValue(first)) parts.set(name, text);
    }
    return `#${parts}`;
  }
}

const quoteForShell = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

// The command that prints the same selection as text, or nothing if there is none.
function commandOf(profile, view, filter) {
  const { data } = profile;
  const chosen = new Map();
  const moment = (ns) =>
    ns >= 0 ? `${(ns / 1e9).toFixed(9).replace(/\.?0*$/, "")}s` : new Date(data.originMs + ns / 1e6).toISOString();
  if (!data.inputs.length || (view.endpoint && !data.endpointsAreLabels)) return "";
  if (view.from !== null) chosen.set("--from", moment(view.from));
  if (view.to !== null) chosen.set("--to", moment(view.to));
  if (view.pod) chosen.set("--pod", view.pod);
  if (view.pid) {
    const pids = data.processes.filter(({ pid }, i) => pid && filter.processes[i]).map(({ pid }) => pid);
    chosen.set("--pid", profile.isDiff ? pids.join(",") : view.pid);
  }
  if (view.thread) chosen.set("--thread", view.thread);
  if (view.trace) chosen.set("--trace", view.trace);
  // Lists of one option are alternatives, so the page's narrower choice replaces the one that it was made with.
  const options = [...data.filters.filter(([option]) => !chosen.has(option)), ...chosen];
  if (view.endpoint) options.push(["--label", `endpoint=${view.endpoint}`]);
  const switches = ["lines", "threads", "idle"].filter((name) => view[name]).map((name) => `--${name}`);
  const kind = view.kind === FINDINGS ? [] : ["-e", view.kind];
  return ["weft", profile.isDiff ? "diff" : "report", ...data.inputs, ...kind, ...options.flat(), ...switches]
    .map(quoteForShell)
    .join(" ");
}
