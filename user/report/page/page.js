
// Shows the view that the address names. Every control only asks for another view, through `go`.

class Page {
  constructor(data) {
    Object.assign(this, { data, profile: new Profile(data), address: new Address(data), memos: new Map() });
    this.go = this.go.bind(this);
    this.href = (changes) => this.address.format({ ...this.view, ...changes });
    this.controls = new Controls(this);
    this.flame = new Flame((node, event) => this.point(node, event), (zoom) => this.go({ zoom }));
    this.timeline = new Timeline(data, this.go);
    this.lanes = new Lanes(this.profile, this.go);

    this.heading = data.sides.map((side) => side.heading).join("  →  ");
    $("subject").textContent = $("subject").title = this.heading;
    $("time").hidden = !this.address.hasTimes;
    this.listen();
    this.follow();
  }

  listen() {
    addEventListener("popstate", () => this.follow());
    addEventListener("hashchange", () => this.follow());
    $("help-button").onclick = () => $("help").showModal();
    $("command").onclick = () => getSelection().selectAllChildren($("command"));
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
    for (const drawing of [this.flame, this.timeline, this.lanes]) drawing.draw();
  }

  // Shows what the address says, unless that is shown already.
  follow() {
    const view = this.address.parse(location.hash);
    this.controls.isTyping = false;
    if (!this.view || this.address.format(view) !== this.href({})) this.show(view);
  }

  // With `replaces`, Back skips the view that is left.
  go(changes, replaces = false) {
    const hash = this.href(changes);
    if (hash === this.href({})) return;
    try {
      history[replaces ? "replaceState" : "pushState"](null, "", hash);
    } catch {
      // A sandboxed frame has no history, and Safari limits how often it may change. The view must change all the same.
    }
    this.show(this.address.parse(hash));
  }

  choose(kind) { this.go({ kind, zoom: [], card: "", panel: "" }); }

  // Returns whether the key was the page's.
  press({ key, target }) {
    const { view, flame } = this, hasTree = view.kind !== FINDINGS;
    if (target === $("search")) {
      if (key !== "Enter" && key !== "Escape") return false;
      const isFinding = key === "Enter" && this.matches;
      if (isFinding && !this.tree.matched(this.tree.top, this.matches).value) this.go({ zoom: [] }); // it may be elsewhere
      const widest = isFinding && this.tree.widestMatch(this.matches);
      $("flame").focus();
      if (key === "Escape") this.go({ search: "" });
      else if (widest) flame.enter(widest);
      return true;
    }
    if (target.tagName === "SELECT") return false;
    const isGraphs = target === document.body || target === $("flame") || (key !== "Enter" && !target.closest("#panel, #threads-over-time"));
    if (hasTree && isGraphs && flame.press(key)) {
      $("flame").focus();
      return true;
    }
    const step = { ArrowUp: "previousElementSibling", ArrowDown: "nextElementSibling" }[key];
    const clicks = { r: "reversed", l: "lines", t: "threads", i: "idle", a: "lanes", d: "theme", "?": "help-button" };
    if (step && target.dataset.key && target[step]?.dataset.key) target[step].focus();
    else if (Object.hasOwn(clicks, key)) $(clicks[key]).checkVisibility() && $(clicks[key]).click();
    else if (key === "/") this.startSearch();
    else if (key === "p") $("panel").hidden = !$("panel").hidden;
    else if (key === "Escape") this.go(view.zoom.length ? { zoom: [] } : view.search ? { search: "" } : view.card ? { card: "" } : this.filter.hasRange ? { from: null, to: null } : { trace: "" });
    else if (key === "0" && this.data.findings) this.choose(FINDINGS);
    else if (this.data.series[key - 1]) this.choose(this.data.series[key - 1].name);
    else return false;
    return true;
  }

  startSearch() {
    if (this.view.kind === FINDINGS) this.choose(this.series.name);
    $("search").select();
  }

  // Makes a value anew only if one of the `inputs` has changed.
  memo(name, inputs, make) {
    const old = this.memos.get(name);
    if (!old || inputs.some((input, i) => input !== old.inputs[i])) this.memos.set(name, { inputs, value: make() });
    return this.memos.get(name).value;
  }

  show(view) {
    const { profile, data } = this, hasTree = view.kind !== FINDINGS, focused = document.activeElement?.dataset.key;
    const series = profile.series(hasTree ? view.kind : data.chosen);
    const filter = this.memo("filter", [...Object.keys(NO_FILTERS), "idle", "allocated", "kind"].map((name) => view[name]), () => new Filter(profile, view));
    const tree = hasTree && this.memo("tree", [filter, view.card, view.zoom.join(), view.reversed, view.lines, view.threads], () => new Tree(profile, series, filter.select(series), view));
    const search = hasTree && view.search.trim() && this.memo("search", [view.search], () => searchFrames(profile, view.search));
    Object.assign(this, { view, series, filter, tree, matches: search ? search.matches : null });

    document.title = `${hasTree ? series.title : "Findings"} · ${this.heading} · weft`;
    document.body.classList.toggle("overview", !hasTree);
    $("findings").hidden = hasTree;
    $("graph").hidden = !hasTree;
    $("threads-over-time").hidden = !Lanes.isPossible(data) || (hasTree && !view.lanes);
    showTabs($("kinds"), this.address.kinds.map((kind) => [kind, profile.series(kind)?.title ?? "Findings"]), view.kind, (kind) => this.choose(kind));
    this.controls.show();
    this.showNotices();
    this.showPanel();
    $("command").textContent = $("command").title = commandOf(profile, view, filter);
    if (hasTree) this.showGraph(search);
    else $("findings").replaceChildren(...findingsView(this).filter(Boolean));
    if (this.address.hasTimes) this.timeline.show(filter, series, this.markedKeys());
    if (!$("threads-over-time").hidden) this.lanes.show(filter, this.matches);
    this.showLegend();
    this.point(null);
    if (focused) [...document.querySelectorAll("[data-key]")].find((control) => control.dataset.key === focused)?.focus({ preventScroll: true });
  }

  showNotices() {
    const { profile, filter, series, view, data } = this;
    const slot = Math.max(series.samples.slot, series.waits?.slot ?? 0);
    const lines = [
      data.filters.length > 0 && `This page has only what passed its filters: ${data.filters.flat().map(quoteForShell).join(" ")}`,
      ...(view.kind === FINDINGS ? [] : omissionLines(profile, filter, series)), // the findings list them below themselves
      slot > 0 && filter.hasRange && `This kind has too many events for the page to keep each one's time, so the range is exact only to ${formatTime(slot)}.`,
      slot > 0 && (view.trace || (view.endpoint && !data.endpointsAreLabels)) && "This kind has too many events for the page to keep each one's request, so some may be missing here.",
      view.trace && !filter.requests.size && "The page can select only the traces of the slowest requests, and this is not one of them. The command below can.",
    ].filter(Boolean);
    $("omissions").hidden = !lines.length;
    $("omissions").replaceChildren(...lines.map((line) => paragraph(line)));
  }

  showGraph(search) {
    const { tree, view, series } = this, { totals, idle } = tree.selection, sums = search && tree.matched(tree.top, search.matches);
    const isInvalid = Boolean(search) && !search.isValid && !sums.value;
    $("search").ariaInvalid = String(isInvalid);
    $("matched").textContent = !search ? "" : isInvalid ? "Not a regular expression" : `Matched${view.zoom.length ? " in the zoom" : ""}: ${this.amount(sums, tree.zoomed)}`;
    $("nothing").hidden = tree.top.value > 0;
    $("nothing").textContent = tree.root.value ? "The zoomed frame has no events in this selection."
      : idle && !sumOf(totals) ? "The threads of this selection were idle. Tick Idle to see where they waited."
        : `${series.title}: nothing passes the filters${view.card ? " and belongs to the chosen card" : ""}.`;
    this.flame.show(tree, this.matches, Boolean(view.card || view.trace || (view.thread && this.filter.hasRange)));
  }

  markedKeys() {
    const { tree, view, matches } = this;
    if (!tree || !(matches || view.card || view.zoom.length)) return null;
    const marked = new Uint8Array(this.series.samples.keyCount);
    for (const item of tree.items) marked[item.key] = !matches || tree.hasMatch(item, matches);
    return marked;
  }

  // Whether the search leaves a wait group or a site in the list of cards.
  isFound(group) {
    const { tree, matches } = this;
    return !matches || this.memo("found", [tree, matches], () =>
      new Set(tree.everyItem.filter((item) => tree.hasMatch(item, matches)).map((item) => this.series.samples.keys.group[item.key]))).has(group);
  }

  amount(node, whole = this.tree.root) {
    if (!this.profile.isDiff) return `${formatShare(node.value / (whole.value || 1))}, ${formatValue(node.value, this.series)}`;
    const change = node.after - node.before, isChance = Math.abs(change) >= 0.0005 && this.tree.mayBeChance(node.before, node.after);
    return `${formatShare(node.before)} → ${formatShare(node.after)} (${formatChange(change)}${isChance ? ", may be chance" : ""})`;
  }

  // In a comparison, the value behind a share of one side, and its rate.
  sideAmount(share, side) {
    const { series } = this, value = share * this.tree.selection.totals[side], rate = formatRate(value, this.filter.recordedNs(side), series, side);
    return `${formatValue(series.decimals ? value : Math.round(value), series)}${rate && ` (${rate})`}`;
  }

  summary() {
    const { tree, series, view, filter, data } = this;
    if (!tree) return "";
    if (view.zoom.length && tree.zoomed.value) return `Zoomed into ${tree.text(tree.zoomed)}: ${this.amount(tree.zoomed)}`;
    if (this.profile.isDiff) {
      const [before, after] = tree.selection.totals;
      return `${this.sideAmount(1, 0)} before, ${this.sideAmount(1, 1)} after; ${before && after ? "widths are the mean of both shares" : "there is nothing to compare"}`;
    }
    const range = filter.hasRange && formatRange(view.from ?? data.start, view.to ?? data.end);
    const when = !range ? "" : !series.sites ? ` from ${range}` : view.allocated ? ` allocated from ${range}` : ` alive at ${range.split(" to ")[1]}`;
    return `${formatValue(tree.root.value, series)}${when}${tree.selection.idle ? ", without idle threads" : ""}`;
  }

  describe(node) {
    const { tree, profile } = this;
    const mix = (property, word) => {
      const parts = tree.split(node, property).filter(([key]) => key !== 0 || word === SHADES).slice(0, 4);
      return parts.map(([key, value]) => `${word?.[key] ?? key}${value < node.value * 0.995 ? ` ${formatPercent(value / node.value)}` : ""}`).join(" · ");
    };
    const lines = mix((frame) => profile.line(frame)), library = mix((frame) => profile.library(frame) || 0);
    const sides = profile.isDiff && `${this.sideAmount(node.before, 0)} → ${this.sideAmount(node.after, 1)}`;
    return [sides, mix((frame) => profile.shade(frame), SHADES) + (library && ` in ${library}`), lines && `line ${lines}`].filter(Boolean);
  }

  point(node, event) {
    $("status").textContent = node ? `${this.tree.text(node)}: ${this.amount(node)}` : this.summary();
    if (!node?.parent || !event) return showTip();
    showTip(event, ...this.memo("tip", [node], () =>
      [element("b", {}, this.tree.text(node)), paragraph(this.amount(node)), ...this.describe(node).map((text) => paragraph(text, "faint"))]));
  }

  showLegend() {
    const used = this.memo("shades", [], () => new Set(this.data.frames.filter((_, at) => at % 4 === 1)));
    const entries = !this.tree ? [] : this.profile.isDiff ? [["--grew", "grew"], ["--dimmed", "unchanged, or may be chance"], ["--shrank", "shrank"]]
      : SHADES.map((name, shade) => [`--shade${shade}`, name]).filter((_, shade) => used.has(shade));
    $("legend").replaceChildren(...entries.map(([color, name]) => element("span", {}, swatch(`var(${color})`), name)));
  }

  // Which panels there are does not depend on the filters, so that none vanishes under the user's hands.
  showPanel() {
    const { data, series, view, tree, profile } = this;
    const hasNotes = data.unread || data.sides.some(({ gaps, lost }) => gaps.length + lost.length) || [profile.stops, profile.peaks, profile.losses].some((table) => table?.size);
    const deadlocks = data.deadlocks.length > 0 && ["deadlocks", "Deadlocks", deadlocksPanel], leads = !tree || series.name === "lock";
    const panels = [
      leads && deadlocks,
      tree && series.sites && ["suspects", "Leak suspects", suspectsPanel],
      tree && series.waits && ["waits", "Waits", waitsPanel],
      tree && ["methods", "Methods", methodsPanel],
      data.endpoints && ["endpoints", "Endpoints", endpointsPanel],
      data.requests?.length > 0 && ["requests", "Slowest", requestsPanel],
      !leads && deadlocks,
      data.memory.length > 0 && ["memory", "Memory", memoryPanel],
      hasNotes && ["notes", "Notes", notesPanel],
    ].filter(Boolean);
    const [id, , make] = panels.find(([each]) => each === view.panel) ?? panels[0] ?? [], details = $("details");
    const top = details.shows === `${view.kind} ${id}` ? details.scrollTop : 0;
    $("panel").classList.toggle("empty", !id);
    showTabs($("panels"), panels, id, (panel) => this.go({ panel }));
    details.replaceChildren(...(make?.(this).filter(Boolean) ?? []));
    Object.assign(details, { scrollTop: top, shows: `${view.kind} ${id}` });
  }
}

new Page(JSON.parse($("data").textContent));
