// The lists, switches and chips above the graph. They only ever show the view, and ask the page for another.

const MOST_CHOICES = 1000;
const SWITCHES = ["reversed", "lines", "threads", "idle", "lanes", "allocated"];

// A list shows only the start of its choice, and the main class and the pid come last.
const withoutPackage = (name) => name.replace(/(?<=^| )(?:[a-z]\w*\.)+(?=[A-Z][\w$]* \(\d+\)$)/, "");

function showTabs(nav, tabs, current, onChoose) {
  nav.replaceChildren(
    ...tabs.map(([id, title]) =>
      button(`${nav.id} ${id}`, { ariaPressed: String(id === current), onclick: () => onChoose(id) }, title),
    ),
  );
}

class Controls {
  constructor(page) {
    const { go, profile } = (this.page = page);
    for (const id of SWITCHES)
      $(id).onchange = () => go({ [id]: $(id).checked, ...(id === "reversed" && { zoom: [] }) });
    $("pod").onchange = () => go({ pod: $("pod").value, pid: "" });
    $("process").onchange = () => go({ pid: $("process").value });
    $("thread").onchange = () => go({ thread: $("thread").value });
    // The letters of one search are one step back.
    $("search").oninput = () => {
      const trace = profile.data.endpoints && pastedTrace($("search").value);
      go(trace ? { trace, search: "" } : { search: $("search").value }, this.isTyping);
      this.isTyping = true;
    };
    $("search").onblur = () => (this.isTyping = false);
    $("reset").onclick = () => go({ ...NO_FILTERS, ...NO_FOCUS });

    // The sides on which each owner has events, as bits; and its shares of all kinds, which sort the lists.
    this.sides = new Uint8Array(profile.data.owners.length);
    this.weights = new Float64Array(profile.data.owners.length);
    for (const { samples, values } of profile.data.series) {
      const total = sumOf(values);
      for (let row = 0; row < samples.size; row++) {
        const key = samples.key[row];
        const owner = samples.keys.owner[key];
        this.sides[owner] |= profile.isDiff ? 1 << samples.start[row] : 3;
        if (samples.keys.activity[key] !== IDLE) this.weights[owner] += values[row] / total || 0;
      }
    }
  }

  // The options for the owners that pass `isOffered`, the busiest first. `choiceOf` gives an owner's value and text.
  options(isOffered, choiceOf) {
    const choices = new Map();
    this.page.profile.data.owners.forEach((owner, i) => {
      const [value, text = value] = isOffered(owner) ? choiceOf(owner) : [];
      if (!value) return;
      const choice = entryOf(choices, value, () => ({ value, text, weight: 0, sides: 0, names: new Set() }));
      choice.weight += this.weights[i];
      choice.sides |= this.sides[i];
      choice.names.add(owner.name);
    });
    return [...choices.values()].sort((a, b) => b.weight - a.weight);
  }

  // A choice stays in its list even where it selects nothing.
  static fill(id, everything, choices, chosen, chosenText = chosen) {
    const shown = choices.slice(0, MOST_CHOICES);
    const state = JSON.stringify([
      shown.map(({ value }) => value),
      shown.some(({ value }) => value === chosen) || chosen,
    ]);
    if (chosen && !shown.some(({ value }) => value === chosen)) shown.unshift({ value: chosen, text: chosenText });
    if ($(id).filledFor !== state)
      $(id).replaceChildren(
        new Option(everything, ""),
        ...shown.map(
          ({ value, text, sides }) => new Option(text + (["", " (only before)", " (only after)"][sides] ?? ""), value),
        ),
      );
    $(id).filledFor = state;
    $(id).value = chosen;
    $(id).classList.toggle("chosen", Boolean(chosen));
  }

  // Each list offers what the lists before it leave.
  showLists() {
    const { profile, view } = this.page;
    const { data, isDiff } = profile;
    const processOf = (owner) => data.processes[owner.process];
    const inPod = (owner) => !view.pod || processOf(owner)?.pod === view.pod;
    const inProcess = (owner) =>
      inPod(owner) && (!view.pid || (processOf(owner) && profile.processId(processOf(owner)) === view.pid));
    const pods = isDiff ? [] : this.options(processOf, (owner) => [processOf(owner).pod]);
    const named = (owner) => [
      profile.processId(processOf(owner)),
      isDiff ? processOf(owner).program : withoutPackage(processOf(owner).name),
    ];
    const pools = this.options(inProcess, (owner) => [owner.pool]).filter(({ names }) => names.size > 1);
    const threads = this.options(inProcess, (owner) => [owner.name]).filter(
      ({ value }) => !pools.some((pool) => pool.value === value),
    );
    const byTid = data.owners.find(({ tid }) => String(tid) === view.thread);
    Controls.fill("pod", "All pods", pods, view.pod);
    Controls.fill(
      "process",
      "All processes",
      this.options((owner) => processOf(owner) && inPod(owner), named),
      view.pid,
    );
    Controls.fill(
      "thread",
      "All threads",
      [...pools, ...threads],
      view.thread,
      byTid ? `${byTid.name} (${byTid.tid})` : view.thread,
    );

    // Where each side of a comparison has one program, those two are compared, whatever they are called.
    const programs = this.options(processOf, named);
    $("pod").hidden = !view.pod && pods.length < 2;
    $("process").hidden =
      !view.pid && [1, 2].every((side) => programs.filter(({ sides }) => sides & side || !sides).length < 2);
    $("thread").hidden = !view.thread && new Set(data.owners.map(({ name }) => name).filter(Boolean)).size < 2;
  }

  // What narrows the view and has no list of its own.
  showChips() {
    const { profile, view, filter, tree, go } = this.page;
    const { data } = profile;
    const hasTree = view.kind !== FINDINGS;
    const [from, to] = [view.from ?? data.start, view.to ?? data.end];
    const chips = [
      filter.hasRange && [
        "Time",
        `${formatRange(from, to)}${to > from ? ` (${formatTime(to - from)})` : ""}`,
        { from: null, to: null },
      ],
      view.endpoint && ["Endpoint", view.endpoint, { endpoint: "" }],
      view.trace && ["Trace", view.trace, { trace: "" }],
      hasTree &&
        view.card && ["Only", this.page.series.sites ? "the chosen suspect" : "the chosen waits", { card: "" }],
      hasTree &&
        view.zoom.length && ["Zoom", tree.text(tree.zoomed) || "a frame that is not in this selection", { zoom: [] }],
    ];
    $("chips").replaceChildren(
      ...chips
        .filter(Boolean)
        .map(([name, text, undo]) =>
          button(
            `chip ${name}`,
            { className: "chip", title: `${text}: click to undo`, onclick: () => go(undo) },
            faint(name),
            element("span", {}, text),
            "×",
          ),
        ),
    );
  }

  show() {
    const { profile, view, series } = this.page;
    const { data } = profile;
    const hasTree = view.kind !== FINDINGS;
    const hasIdle = (each) => each.samples.keys.activity.includes(IDLE);
    const offered = {
      reversed: hasTree,
      lines: hasTree,
      threads: hasTree && data.owners.some(({ frame }) => frame >= 0),
      lanes: hasTree && Lanes.isPossible(data),
      idle: hasTree && !view.lanes ? hasIdle(series) : data.series.some(hasIdle),
      allocated: hasTree && series.sites,
    };
    for (const id of SWITCHES) {
      $(id).checked = view[id];
      $(id).parentNode.hidden = !offered[id];
    }
    if ($("search").value !== view.search) $("search").value = view.search;
    $("search").hidden = $("matched").hidden = !hasTree;
    $("reset").disabled = !Object.entries({ ...NO_FILTERS, ...NO_FOCUS }).some(
      ([name, none]) => String(view[name]) !== String(none),
    );
    this.showLists();
    this.showChips();
    const range = this.page.address.hasTimes ? " Drag on the timeline to select a range." : "";
    $("hint").textContent = hasTree && !view.search && !$("chips").firstChild ? `Click a frame to zoom.${range}` : "";
  }
}
