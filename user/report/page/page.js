// Shows the view that the address names. Every control only asks for another view, through `go`.

const CONTROLS_BY_KEY = {
  r: "reversed",
  l: "lines",
  t: "threads",
  i: "idle",
  a: "lanes",
  d: "theme",
  "?": "help-button",
};

const CHANGE_LEGEND = [
  ["--grew", "grew"],
  ["--dimmed", "unchanged, or may be chance"],
  ["--shrank", "shrank"],
];

class Page {
  constructor(data) {
    Object.assign(this, { data, profile: new Profile(data), address: new Address(data), memos: new Map() });
    this.go = this.go.bind(this);
    this.href = (changes) => this.address.format({ ...this.view, ...changes });
    this.controls = new Controls(this);
    this.flame = new Flame(
      (node, event) => this.point(node, event),
      (zoom) => this.go({ zoom }),
    );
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

  choose(kind) {
    this.go({ kind, zoom: [], card: "", panel: "" });
  }

  // Returns whether the key was the page's.
  press({ key, target }) {
    if (target === $("search")) return this.pressInSearch(key);
    if (target.tagName === "SELECT") return false;
    const isForGraph =
      target === document.body ||
      target === $("flame") ||
      (key !== "Enter" && !target.closest("#panel, #threads-over-time"));
    if (this.tree && isForGraph && this.flame.press(key)) {
      $("flame").focus();
      return true;
    }
    const neighbour = { ArrowUp: target.previousElementSibling, ArrowDown: target.nextElementSibling }[key];
    const control = Object.hasOwn(CONTROLS_BY_KEY, key) && $(CONTROLS_BY_KEY[key]);
    if (target.dataset.key && neighbour?.dataset?.key) neighbour.focus();
    else if (control && control.offsetParent) control.click();
    else if (key === "/") this.startSearch();
    else if (key === "p") $("panel").hidden = !$("panel").hidden;
    else if (key === "Escape") this.go(this.widening());
    else if (key === "0" && this.address.hasFindings) this.choose(FINDINGS);
    else if (this.data.series[key - 1]) this.choose(this.data.series[key - 1].name);
    else return false;
    return true;
  }

  pressInSearch(key) {
    if (key !== "Enter" && key !== "Escape") return false;
    $("flame").focus();
    if (key === "Escape") this.go({ search: "" });
    else if (this.matches) this.zoomIntoMatch();
    return true;
  }

  zoomIntoMatch() {
    if (!this.tree.matched(this.tree.top, this.matches).value) this.go({ zoom: [] }); // it may be outside the zoom
    const widest = this.tree.widestMatch(this.matches);
    if (widest) this.flame.enter(widest);
  }

  // The changes that undo the narrowest of the user's choices.
  widening() {
    const { view } = this;
    if (view.zoom.length) return { zoom: [] };
    if (view.search) return { search: "" };
    if (view.card) return { card: "" };
    if (this.filter.hasRange) return { from: null, to: null };
    return view.trace ? { trace: "" } : { endpoint: "" };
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
    const { profile, data } = this;
    const hasTree = view.kind !== FINDINGS;
    const focused = document.activeElement?.dataset.key;
    const series = profile.series(hasTree ? view.kind : data.chosen);
    const filter = this.memo(
      "filter",
      [...Object.keys(NO_FILTERS), "idle", "allocated", "kind"].map((name) => view[name]),
      () => new Filter(profile, view),
    );
    const tree =
      hasTree &&
      this.memo(
        "tree",
        [filter, view.card, view.zoom.join(), view.reversed, view.lines, view.threads],
        () => new Tree(profile, series, filter.select(series), view),
      );
    const search =
      hasTree && view.search.trim() && this.memo("search", [view.search], () => searchFrames(profile, view.search));
    Object.assign(this, { view, series, filter, tree, matches: search ? search.matches : null });

    document.title = `${hasTree ? series.title : "Findings"} · ${this.heading} · weft`;
    document.body.classList.toggle("overview", !hasTree);
    $("findings").hidden = hasTree;
    $("graph").hidden = !hasTree;
    $("threads-over-time").hidden = !Lanes.isPossible(data) || (hasTree && !view.lanes);
    showTabs(
      $("kinds"),
      this.address.kinds.map((kind) => [kind, profile.series(kind)?.title ?? "Findings"]),
      view.kind,
      (kind) => this.choose(kind),
    );
    this.controls.show();
    $("omissions").replaceChildren(...noticesOf(this).map((line) => paragraph(line)));
    $("omissions").hidden = !$("omissions").firstChild;
    this.showPanel();
    $("command").textContent = $("command").title = commandOf(profile, view, filter);
    if (hasTree) this.showGraph(search);
    else $("findings").replaceChildren(...(profile.isDiff ? changesView(this) : findingsView(this)).filter(Boolean));
    if (this.address.hasTimes) this.timeline.show(filter, series, this.markedKeys());
    if (!$("threads-over-time").hidden) this.lanes.show(filter, this.matches);
    $("legend").replaceChildren(...this.legendEntries().map(([color, name]) => legendEntry(color, name)));
    this.point(null);
    if (focused)
      [...document.querySelectorAll("[data-key]")]
        .find((control) => control.dataset.key === focused)
        ?.focus({ preventScroll: true });
  }

  showGraph(search) {
    const { tree, view } = this;
    const sums = search && tree.matched(tree.top, search.matches);
    const isInvalid = Boolean(search) && !search.isValid && !sums.value;
    const matched = search
      ? `Matched${view.zoom.length ? " in the zoom" : ""}: ${amountOf(tree, sums, tree.zoomed)}`
      : "";
    $("search").ariaInvalid = String(isInvalid);
    $("matched").textContent = isInvalid ? "Not a regular expression" : matched;
    $("nothing").hidden = tree.top.value > 0;
    $("nothing").textContent = whyEmpty(this);
    this.flame.show(tree, this.matches, Boolean(view.card || view.trace || (view.thread && this.filter.hasRange)));
  }

  // For the timeline: a flag for each key of the series that the zoom, the card and the search leave.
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
    return (
      !matches ||
      this.memo(
        "found",
        [tree, matches],
        () =>
          new Set(
            tree.everyItem
              .filter((item) => tree.hasMatch(item, matches))
              .map((item) => this.series.samples.keys.group[item.key]),
          ),
      ).has(group)
    );
  }

  // Names the node under the pointer or the keyboard, or with null the whole selection.
  point(node, event) {
    const { tree } = this;
    $("status").textContent = node ? `${tree.text(node)}: ${amountOf(tree, node)}` : summaryOf(this);
    if (node?.parent && event) showTip(event, ...this.memo("tip", [node], () => tipOf(this, node)));
    else showTip();
  }

  legendEntries() {
    if (!this.tree) return [];
    if (this.profile.isDiff) return CHANGE_LEGEND;
    const used = this.memo("shades", [], () => new Set(this.data.frames.filter((_, at) => at % 4 === 1)));
    return SHADES.map((name, shade) => [`--shade${shade}`, name]).filter((_, shade) => used.has(shade));
  }

  // Which panels there are does not depend on the filters, so that none vanishes under the user's hands.
  showPanel() {
    const { data, series, view, tree, profile } = this;
    const hasNotes =
      data.unread ||
      data.sides.some(({ gaps, lost }) => gaps.length + lost.length) ||
      [profile.stops, profile.peaks, profile.losses].some((table) => table?.size);
    const deadlocks = data.deadlocks.length > 0 && ["deadlocks", "Deadlocks", deadlocksPanel];
    const leads = !tree || series.name === "lock";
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
    const [id, , make] = panels.find(([each]) => each === view.panel) ?? panels[0] ?? [];
    const details = $("details");
    const top = details.shows === `${view.kind} ${id}` ? details.scrollTop : 0;
    $("panel").classList.toggle("empty", !id);
    showTabs($("panels"), panels, id, (panel) => this.go({ panel }));
    details.replaceChildren(...(make?.(this).filter(Boolean) ?? []));
    Object.assign(details, { scrollTop: top, shows: `${view.kind} ${id}` });
  }
}

new Page(JSON.parse($("data").textContent));
