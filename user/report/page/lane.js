// What one thread did over time, from whichever kinds of event show that.

// In the order of enum activity in report/thread_pools.h.
const ACTIVITIES = ["CPU", "lock", "disk", "network", "other wait", "run queue", "throttled", "stopped", "idle"];
const RUNNING = ACTIVITIES.indexOf("CPU");
const LOCKED = ACTIVITIES.indexOf("lock");
const WAITING = ACTIVITIES.indexOf("other wait");
const QUEUED = ACTIVITIES.indexOf("run queue");
const STOPPED = ACTIVITIES.indexOf("stopped");
const IDLE = ACTIVITIES.indexOf("idle");
// A lane's coverage has a layer for each activity, one for what the search finds, and one for the events of locks.
const FOUND = ACTIVITIES.length;
const LOCK_EVENTS = FOUND + 1;
const LEAST_GAP_NS = 25e6; // between two stretches of work, unless the thread is seen to be idle

// The events of one thread, or of one group of virtual threads.
class Lane {
  constructor(owner, number) {
    Object.assign(this, { owner, number, rowsBySeries: new Map() });
  }

  // Several kinds of event show the same moment. This gives the best for running, for being blocked, and for locks.
  get sources() {
    if (this.chosen) return this.chosen;
    const all = [...this.rowsBySeries.keys()];
    const named = (...names) => names.map((name) => all.find((series) => series.name === name)).find(Boolean);
    const blocked = this.owner.tid
      ? named("offcpu", "wall", "pinned", "condition")
      : named("wall", "offcpu", "pinned", "condition");
    return (this.chosen = { running: named("cpu", "cpu-time", "wall"), blocked, locks: named("lock") });
  }

  // Calls `visit` with each event that the sources give. A sample stands for `margin` more on either side.
  each(visit) {
    for (const [role, series] of Object.entries(this.sources)) {
      const table = series?.samples;
      const margin = series?.unit === "samples" ? (series.sampleNs[0] || 10e6) / 2 : 0;
      for (const row of this.rowsBySeries.get(series) ?? []) {
        const activity = table.keys.activity[table.key[row]];
        if ((activity === RUNNING) === (role === "running"))
          visit(series, row, activity, table.start[row], table.start[row] + table.duration[row], margin, role);
      }
    }
  }

  // For each activity and each of `count` pixels, the share of that pixel's time. `isFound` tests a stack.
  coverage(filter, from, to, count, isFound) {
    const scale = count / (to - from);
    const cover = new Float32Array((LOCK_EVENTS + 1) * count);
    this.each((series, row, activity, start, end, margin, role) => {
      if (end + margin < from || start - margin > to || !filter.passes(series.samples, row)) return;
      // A short wait that was sampled stands for others around it, which belong to no pixel in particular.
      const ns = margin ? series.values[row] * 2 * margin : series.values[row];
      const queued = Math.min(series.samples.part[row] / ns, 1) || 0;
      const first = (start - margin - from) * scale;
      const last = (end + margin - from) * scale;
      const woken = last - (last - first) * queued;
      const amount = Math.min(ns * scale, this.owner.tid ? Math.max(last - first, 1) : Infinity);
      const layer = role === "locks" && activity === LOCKED ? LOCK_EVENTS : activity;
      spread(cover, layer * count, count, first, woken, amount * (1 - queued));
      if (isFound?.(series.samples.keys.stack[series.samples.key[row]]))
        spread(cover, FOUND * count, count, first, last, amount);
      if (queued) spread(cover, QUEUED * count, count, woken, last, amount * queued);
    });
    for (let x = 0; x < count; x++) this.reconcile(cover, count, x);
    return cover;
  }

  // Several kinds of event may cover the same pixel, and its time must count once.
  reconcile(cover, count, x) {
    const at = (layer) => layer * count + x;
    // What the scheduler shows as some wait, a lock's event may explain.
    const explained = Math.max(0, cover[at(LOCK_EVENTS)] - cover[at(LOCKED)] - cover[at(QUEUED)] - cover[at(STOPPED)]);
    cover[at(LOCKED)] += explained;
    for (const vague of [WAITING, IDLE]) cover[at(vague)] = Math.max(0, cover[at(vague)] - explained);

    // Off-CPU events are exact, so a CPU sample stands only for the time that they leave.
    let blocked = 0;
    for (let activity = RUNNING + 1; activity < ACTIVITIES.length; activity++) blocked += cover[at(activity)];
    if (this.owner.tid && this.sources.blocked?.name === "offcpu")
      cover[at(RUNNING)] = Math.min(cover[at(RUNNING)], Math.max(0, 1 - blocked));

    // What the search finds takes its room from the activities.
    const all = cover[at(RUNNING)] + blocked;
    const found = (cover[at(FOUND)] = Math.min(cover[at(FOUND)], all));
    for (let activity = 0; found && activity < FOUND; activity++) cover[at(activity)] *= 1 - found / all;
  }

  // The stretches in which the thread worked without becoming idle or starting on another request, in order.
  get stretches() {
    if (this.found) return this.found;
    const events = [];
    this.each((series, row, activity, start, end, margin) =>
      events.push({ series, row, activity, start, end, margin, request: series.samples.request[row] }),
    );
    this.events = events.sort((a, b) => a.start - b.start);
    this.found = [];
    let open = null;
    for (const { activity, start, end, margin, request } of events) {
      const continues =
        open &&
        start - open.end <= Math.max(LEAST_GAP_NS, 5 * margin) &&
        (request === open.request || start < open.end);
      if (activity === IDLE) open = null;
      else if (continues) open.end = Math.max(open.end, end);
      else this.found.push((open = { start, end, margin, request }));
    }
    return this.found;
  }

  // The stretch and the event at a time, give or take `slack`.
  at(ns, slack) {
    const distance = ({ start, end, margin }) => Math.max(0, start - margin - ns, ns - end - margin);
    // An exact event is better than a sample, and a lock's is the most telling.
    const rank = (event) => distance(event) + (event.margin ? slack / 2 : event.series === this.sources.locks ? -1 : 0);
    const nearest = (list, order) =>
      list.filter((each) => distance(each) <= slack).sort((a, b) => order(a) - order(b))[0];
    return { stretch: nearest(this.stretches, distance), event: nearest(this.events, rank) };
  }
}
