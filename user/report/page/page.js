
// Joins the controls to the graph, the timeline and the panel.

const MOST_CHOICES = 1000;
const SURVIVORS = new Set(["live", "nativeleak"]);

class Page {
  constructor(data) {
    this.data = data;
    this.profile = new Profile(data);
    this.flame = new Flame((node, event) => this.point(node, event));
    this.timeline = new Timeline(data, (range) => this.update({ range }));
    this.order = { key: "self", descending: true };
    this.range = null;

    const heading = this.profile.isDiff ? `${data.heading}  →  ${data.after}` : data.heading;
    $("subject").textContent = $("subject").title = heading;
    document.title = `${heading} · weft`;
    $("time").hidden = !data.slots;
    for (const [name, value] of Object.entries(data.options)) $(name).checked = value;
    $("threads").parentNode.hidden = !data.threads.length;
    this.listen();
    this.choose(data.series.find((series) => series.name === data.chosen));
  }

  listen() {
    for (const id of ["reversed", "lines", "threads", "idle", "thread"]) $(id).onchange = () => this.update();
    for (const id of ["pod", "process"]) $(id).onchange = () => (this.fillChoices(), this.update());
    $("search").oninput = () => this.search();
    $("reset").onclick = () => this.reset();
    $("help-button").onclick = () => $("help").showModal();
    $("theme").onclick = () => this.setTheme(document.documentElement.dataset.theme !== "dark");
    const prefersDark = matchMedia("(prefers-color-scheme: dark)");
    prefersDark.onchange = () => this.setTheme(prefersDark.matches);
    document.documentElement.dataset.theme = prefersDark.matches ? "dark" : "light";
    document.addEventListener("keydown", (event) => {
      const isOthers = event.ctrlKey || event.metaKey || event.altKey || event.defaultPrevented || $("help").open;
      if (!isOthers && this.press(event)) event.preventDefault();
    });
  }

  setTheme(dark) {
    document.documentElement.dataset.theme = dark ? "dark" : "light";
    this.flame.draw();
    this.timeline.draw();
  }

  // Returns whether the key was the page's.
  press({ key, target }) {
    if (target === $("search")) {
      if (key !== "Enter" && key !== "Escape") return false;
      if (key === "Escape") this.find("");
      else if (this.matches) this.flame.zoomToWidestMatch();
      $("flame").focus();
      return true;
    }
    if (target.tagName === "SELECT") return false;
    if ((target === document.body || target === $("flame") || (key !== "Enter" && !$("panel").contains(target))) && this.flame.press(key)) {
      $("flame").focus();
      return true;
    }
    const clicks = { r: "reversed", l: "lines", t: "threads", i: "idle", d: "theme", "?": "help-button" };
    if (key in clicks) $(clicks[key]).click();
    else if (key === "/") $("search").select();
    else if (key === "p") $("panel").hidden = !$("panel").hidden;
    else if (key === "Escape") this.undo();
    else if (this.data.series[key - 1]) this.choose(this.data.series[key - 1]);
    else return false;
    return true;
  }

  undo() {
    if (this.flame.zoomed.parent) this.flame.zoomTo(this.tree.root);
    else if ($("search").value) this.find("");
    else this.update({ range: null });
  }

  reset() {
    for (const id of ["search", "pod", "process", "thread"]) $(id).value = "";
    this.range = null;
    this.choose(this.series);
  }

  static tabs(nav, titles, current, onChoose) {
    const hadFocus = nav.contains(document.activeElement);
    nav.replaceChildren(...titles.map((title, i) =>
      element("button", { ariaPressed: String(i === current), onclick: () => onChoose(i) }, title)));
    if (hadFocus) nav.children[current].focus();
  }

  choose(series) {
    const all = this.data.series;
    this.series = series;
    this.panel = 0;
    $("omissions").hidden = !series.omissions;
    $("omissions").replaceChildren(...series.omissions.trim().split("\n").map((line) => paragraph(line)));
    $("timeline").title = SURVIVORS.has(series.name) ? "When what survives was allocated" : "";
    this.flame.zoomed = null;
    Page.tabs($("kinds"), all.map((each) => each.title), all.indexOf(series), (i) => this.choose(all[i]));
    $("idle").parentNode.hidden = !series.buckets.some((value, at) => at % BUCKET === 2 && value & 1);
    this.fillChoices();
    this.update();
  }

  facetsOf(thread) {
    const process = this.data.processes[thread.process];
    return { pod: process?.pod ?? "", process: process?.name ?? "", thread: thread.name };
  }

  // Each list offers what the lists before it leave, the busiest first.
  fillChoices() {
    const weights = new Float64Array(this.data.threads.length), buckets = this.series.buckets;
    for (let at = 0; at < buckets.length; at += BUCKET) if (buckets[at + 1] >= 0) weights[buckets[at + 1]] += buckets[at + 3];
    let threads = this.data.threads.map((thread, i) => ({ ...this.facetsOf(thread), weight: weights[i] }));
    for (const [id, everything] of Object.entries({ pod: "All pods", process: "All processes", thread: "All threads" })) {
      const sums = new Map(), chosen = $(id).value;
      for (const thread of threads) if (thread[id] && thread.weight) sums.set(thread[id], (sums.get(thread[id]) ?? 0) + thread.weight);
      const names = [...sums].sort((a, b) => b[1] - a[1]).slice(0, MOST_CHOICES).map(([name]) => name);
      $(id).replaceChildren(new Option(everything, ""), ...names.map((name) => new Option(name, name)));
      $(id).value = names.includes(chosen) ? chosen : "";
      $(id).hidden = new Set(this.data.threads.map((thread) => this.facetsOf(thread)[id])).size < 2;
      threads = threads.filter((thread) => !$(id).value || thread[id] === $(id).value);
    }
  }

  // For each thread whether the lists let it pass; null if they let everything pass.
  allowedThreads() {
    const chosen = ["pod", "process", "thread"].filter((id) => $(id).value).map((id) => [id, $(id).value]);
    if (!chosen.length) return null;
    return this.data.threads.map((thread) => chosen.every(([id, value]) => this.facetsOf(thread)[id] === value));
  }

  update(changes = {}) {
    Object.assign(this, changes);
    const view = { series: this.series, range: this.range, allowed: this.allowedThreads() };
    for (const id of ["reversed", "lines", "threads", "idle"]) view[id] = $(id).checked;
    this.tree = new Tree(this.profile, this.profile.select(view), view);
    this.timeline.show(this.tree.slots, this.range);
    this.match();
    this.flame.show(this.tree, this.matches);
    this.showLegend();
    this.showPanel();
    this.point(null);
  }

  find(name) {
    $("search").value = name && `^${name.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")}(:\\d+)?$`;
    this.search();
  }

  search() {
    this.match();
    this.flame.highlight(this.matches);
    if (this.panels[this.panel].title === "Methods") this.showPanel();
  }

  // A name that is pasted matches itself, even if it has a $ or is no regular expression.
  match() {
    const text = $("search").value;
    let pattern = null;
    try {
      // [truncated] and byte[] would be taken for sets of characters.
      const escape = (part) => (/\[\]|^\[[^\]]*(\]$|\] )/.test(part) ? part.replace(/\W/g, "\\$&") : part);
      pattern = new RegExp(text.split("|").map(escape).join("|"), text === text.toLowerCase() ? "i" : "");
    } catch {
      // It may be half typed.
    }
    this.matches = text ? this.tree.labels.texts.map((name) => name.includes(text) || Boolean(pattern?.test(name))) : null;
    const sums = text && this.tree.matched(this.tree.root, this.matches), isInvalid = !pattern && !sums.value;
    $("search").ariaInvalid = String(isInvalid);
    $("matched").textContent = !text ? "" : isInvalid ? "Not a regular expression" : `Matched: ${this.amount(sums)}`;
  }

  amount(node) {
    if (this.profile.isDiff) return `${formatShare(node.before)} → ${formatShare(node.after)} (${formatChange(node.after - node.before)})`;
    return `${formatShare(node.value / (this.tree.root.value || 1))}, ${formatValue(node.value, this.series)}`;
  }

  summary() {
    const { root, totals } = this.tree, series = this.series, zoomed = this.flame.zoomed;
    if (zoomed.parent) return `Zoomed into ${this.tree.text(zoomed)}: ${this.amount(zoomed)}`;
    if (totals) return `${formatValue(totals[0], series)} before, ${formatValue(totals[1], series)} after; widths are the mean of both shares`;
    const when = this.range ? `${SURVIVORS.has(this.series.name) ? " allocated" : ""} from ${this.timeline.describe(this.range)}` : "";
    const folded = $("idle").parentNode.hidden || $("idle").checked ? "" : ", without idle threads";
    return `${formatValue(root.value, series)}${when}${folded}`;
  }

  describe(node) {
    const { tree, profile } = this;
    const mix = (property, word) => {
      const parts = tree.split(node, property).filter(([key]) => key !== 0 || word === SHADES).slice(0, 4);
      const named = ([key, value]) => `${word?.[key] ?? key}${value < node.value * 0.995 ? ` ${Math.round((100 * value) / node.value)}%` : ""}`;
      return parts.map(named).join(" · ");
    };
    const lines = mix((frame) => profile.line(frame)), library = mix((frame) => profile.library(frame) || 0);
    return [mix((frame) => profile.shade(frame), SHADES) + (library && ` in ${library}`), lines && `line ${lines}`].filter(Boolean);
  }

  point(node, event) {
    const tip = $("tip");
    $("status").textContent = node ? `${this.tree.text(node)}: ${this.amount(node)}` : this.summary();
    tip.hidden = !(node?.parent && event);
    if (tip.hidden) return;
    if (node !== this.pointed) {
      const facts = this.describe(node).map((text) => paragraph(text, "faint"));
      tip.replaceChildren(element("b", {}, this.tree.text(node)), paragraph(this.amount(node)), ...facts);
      this.pointed = node;
    }
    tip.style.left = "0";
    const fitsBelow = event.clientY + 18 + tip.offsetHeight < innerHeight;
    tip.style.top = `${fitsBelow ? event.clientY + 18 : event.clientY - 10 - tip.offsetHeight}px`;
    tip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 8))}px`;
  }

  showLegend() {
    this.shadesUsed ??= new Set(this.data.frames.filter((_, at) => at % 4 === 1));
    const entries = this.profile.isDiff ? [["--grew", "grew"], ["--dimmed", "unchanged"], ["--shrank", "shrank"]]
      : SHADES.map((name, shade) => [`--shade${shade}`, name]).filter((_, shade) => this.shadesUsed.has(shade));
    $("legend").replaceChildren(...entries.map(([color, name]) => element("span", {}, swatch(`var(${color})`), name)));
  }

  showPanel() {
    const { data, series } = this, find = (name) => this.find(name);
    const reorder = (order) => {
      this.order = order;
      this.showPanel();
      $(`sort-${order.key}`).focus();
    };
    const isChosen = (owned) => ["pod", "process"].every((id) => !$(id).value || this.facetsOf(owned)[id] === $(id).value);
    const [all, leakNotes] = series.name === "nativeleak" ? [data.nativeSuspects, data.nativeLeakNotes] : [data.suspects, data.leakNotes];
    const suspects = SURVIVORS.has(series.name) ? all.filter(isChosen) : [], memory = data.memory.filter(isChosen);
    const waits = series.waits.filter((wait) => !wait.idle || $("idle").checked);
    const hasLosses = /^(Lost|Incomplete)/m.test(data.notes);
    this.panels = [
      data.deadlocks && { title: "Deadlocks", make: () => deadlockCards(data.deadlocks) },
      suspects.length && { title: "Leak suspects", make: () => suspectCards(data, suspects, leakNotes, find) },
      series.waits.length && { title: "Waits", make: () => waitCards(waits, find) },
      { title: "Methods", make: () => methodTable(this.tree, this.matches, this.order, reorder, find) },
      memory.length && { title: "Memory", make: () => memoryCards(data, memory) },
      data.notes && { title: hasLosses ? "Notes and losses" : "Notes", make: () => data.notes.trim().split("\n").map((line) => paragraph(line)) },
    ].filter(Boolean);
    this.panel = Math.min(this.panel, this.panels.length - 1);
    Page.tabs($("panels"), this.panels.map(({ title }) => title), this.panel, (i) => {
      this.panel = i;
      this.showPanel();
    });
    $("details").replaceChildren(...this.panels[this.panel].make());
  }
}

new Page(JSON.parse($("data").textContent));
