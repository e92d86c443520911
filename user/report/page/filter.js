// The filters of a view, applied to tables as report/filter.c and event__clip apply them to events.

function patternPart(part) {
  if (part.startsWith("*")) return ".*";
  return part === "?" ? "." : escapeRegExp(part.replace(/^\\(?=.)/s, ""));
}

// Returns a test of names against a shell pattern. A name that is pasted as it is matches itself.
function namePattern(text) {
  const parts = text.split(/(\\.|\*+|\?)/s).map(patternPart);
  const wildcards = new RegExp(`^${parts.join("")}$`, "su");
  return (name) => name === text || wildcards.test(name);
}

class Filter {
  constructor(profile, view) {
    const { data } = profile;
    const isNamed = namePattern(view.thread);
    const isInPod = namePattern(view.pod);
    Object.assign(this, { profile, view, from: view.from ?? -Infinity, to: view.to ?? Infinity });
    // The final snapshot is taken after the end, and belongs to any range that reaches the end.
    if (this.to >= data.end) this.to = Infinity;
    this.hasRange = view.from !== null || view.to !== null;
    this.splitsProcesses = Boolean(view.thread || view.endpoint || view.trace);
    this.endpoint = view.endpoint ? data.endpoints?.indexOf(view.endpoint) + 1 || -1 : 0;
    this.requests = view.trace
      ? new Set(data.requests?.flatMap(({ trace }, i) => (trace === view.trace ? [i + 1] : [])))
      : null;

    // The time that the selection is about. A trace has its own, even without a range.
    const traced = [...(this.requests ?? [])].map((number) => data.requests[number - 1]);
    const [first, last] = [
      Math.min(...traced.map(({ start }) => start)),
      Math.max(...traced.map(({ start, duration }) => start + duration)),
    ];
    this.span = this.hasRange || !traced.length ? [this.from, this.to] : [first, last];

    const chosen = data.processes.map(
      (process) => (!view.pod || isInPod(process.pod)) && (!view.pid || profile.processId(process) === view.pid),
    );
    this.owners = data.owners.map(
      (owner) =>
        (chosen[owner.process] ?? !(view.pod || view.pid)) &&
        (!view.thread || (owner.frame >= 0 && (String(owner.tid) === view.thread || isNamed(owner.name)))),
    );
    // What concerns a whole process, such as a GC pause, concerns each of its threads and requests.
    const ofThreads = new Set(data.owners.filter((_, i) => this.owners[i]).map((owner) => owner.process));
    const ofRequests = this.processesOfRequests();
    this.processes = chosen.map(
      (isChosen, i) => isChosen && (!view.thread || ofThreads.has(i)) && (!ofRequests || ofRequests.has(i)),
    );
  }

  processesOfRequests() {
    const { data, endpointTimes } = this.profile;
    if (this.requests) return new Set([...this.requests].map((number) => data.requests[number - 1].process));
    if (!this.endpoint) return null;
    const rows = [...(endpointTimes?.endpoint.keys() ?? [])].filter(
      (row) => endpointTimes.endpoint[row] === this.endpoint,
    );
    return new Set(rows.map((row) => data.owners[endpointTimes.keys.owner[endpointTimes.key[row]]].process));
  }

  // What belongs to no process concerns them all.
  hasProcess(process) {
    return this.processes[process] ?? true;
  }

  overlaps(start, end) {
    return start <= this.to && end >= this.from;
  }

  // By every filter but the range.
  passes(table, row) {
    return (
      this.owners[table.keys.owner[table.key[row]]] &&
      (!this.endpoint || table.endpoint[row] === this.endpoint) &&
      (!this.requests || this.requests.has(table.request[row]))
    );
  }

  // The part of a row's value in the range. Each end is rounded by itself, so that adjoining ranges add up.
  portion(table, row, value) {
    const start = table.start[row];
    const duration = table.duration[row];
    if (start >= this.from && start + duration <= this.to) return value;
    const from = Math.max(this.from - start, 0);
    const to = Math.min(this.to - start, duration);
    return from < to ? Math.round((value * to) / duration) - Math.round((value * from) / duration) : 0;
  }

  // How long the selection was recorded for.
  recordedNs(side = 0) {
    const { start, end, sides } = this.profile.data;
    return this.hasRange
      ? Math.min(Math.min(this.to, end) - Math.max(this.from, start), sides[0].recorded)
      : sides[side].recorded;
  }

  // Adds up a series by key. `sums` has a list for each side. `sizes` is each side's effective number of samples, as in
  // report/significance.h.
  select(series) {
    this.selections ??= new Map();
    return entryOf(this.selections, series, () => {
      const sums = this.profile.data.sides.map(() => new Float64Array(series.samples.keyCount));
      const selection = { sums, squares: [0, 0], idle: 0 };
      if (series.sites) selectSurvivors(this, series, sums[0]);
      else this.addRows(series, selection);
      const totals = sums.map((list) => sumOf(list));
      const sizeOf = (total, side) =>
        series.countsSamples[side] && selection.squares[side] ? (total * total) / selection.squares[side] : 0;
      return { sums, totals, idle: selection.idle, sizes: totals.map(sizeOf) };
    });
  }

  addRows({ samples: table, values }, selection) {
    const { isDiff } = this.profile;
    for (let row = 0; row < table.size; row++) {
      if (!this.passes(table, row)) continue;
      const key = table.key[row];
      const side = isDiff ? table.start[row] : 0;
      const value = this.portion(table, row, values[row]);
      if (table.keys.activity[key] === IDLE && !this.view.idle) {
        selection.idle += value;
        continue;
      }
      selection.sums[side][key] += value;
      if (isDiff) selection.squares[side] += (value * value) / (table.count[row] || 1);
    }
  }
}
