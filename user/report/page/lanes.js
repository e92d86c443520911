
// A lane for each thread, which shows what it did in the range, under a lane for the stops of its JVM. Where a pixel
// holds several activities, they divide its height.

// In the order of enum activity in report/thread_pools.h.
const ACTIVITIES = ["CPU", "lock", "disk", "network", "other wait", "run queue", "throttled", "stopped", "idle"];
const [RUNNING, LOCKED, WAITING, QUEUED, STOPPED, IDLE] = ["CPU", "lock", "other wait", "run queue", "stopped", "idle"].map((name) => ACTIVITIES.indexOf(name));
const FOUND = ACTIVITIES.length; // what the search finds, whatever its activity
const LANE = 16;
const MOST_LANES = 600;
const LEAST_GAP_NS = 25e6; // between two stretches of work, unless the thread is seen to be idle

// The events of one thread, or of one group of virtual threads.
class Lane {
  constructor(owner, number) {
    Object.assign(this, { owner, number, rowsBySeries: new Map() });
  }

  // Several kinds of event show the same moment. This gives the best for running, for being blocked, and for locks.
  get sources() {
    if (this.chosen) return this.chosen;
    const all = [...this.rowsBySeries.keys()], named = (...names) => names.map((name) => all.find((series) => series.name === name)).find(Boolean);
    const blocked = this.owner.tid ? named("offcpu", "wall", "pinned", "condition") : named("wall", "offcpu", "pinned", "condition");
    return (this.chosen = { running: named("cpu", "cpu-time", "wall"), blocked, locks: named("lock") });
  }

  // Calls `visit` with each event that the sources give. A sample stands for `margin` more on either side.
  each(visit) {
    for (const [role, series] of Object.entries(this.sources)) {
      const table = series?.samples, margin = series?.unit === "samples" ? (series.sampleNs[0] || 10e6) / 2 : 0;
      for (const row of this.rowsBySeries.get(series) ?? []) {
        const activity = table.keys.activity[table.key[row]];
        if ((activity === RUNNING) === (role === "running")) visit(series, row, activity, table.start[row], table.start[row] + table.duration[row], margin, role);
      }
    }
  }

  // For each activity and each of `count` pixels, the share of that pixel's time. `isFound` tests a stack.
  coverage(filter, from, to, count, isFound) {
    const scale = count / (to - from), locks = (FOUND + 1) * count, cover = new Float32Array(locks + count);
    this.each((series, row, activity, start, end, margin, role) => {
      if (end + margin < from || start - margin > to || !filter.passes(series.samples, row)) return;
      // A short wait that was sampled stands for others around it, which belong to no pixel in particular.
      const ns = margin ? series.values[row] * 2 * margin : series.values[row], queued = Math.min(series.samples.part[row] / ns, 1) || 0;
      const first = (start - margin - from) * scale, last = (end + margin - from) * scale, woken = last - (last - first) * queued;
      const amount = Math.min(ns * scale, this.owner.tid ? Math.max(last - first, 1) : Infinity);
      spread(cover, role === "locks" && activity === LOCKED ? locks : activity * count, count, first, woken, amount * (1 - queued));
      if (isFound?.(series.samples.keys.stack[series.samples.key[row]])) spread(cover, FOUND * count, count, first, last, amount);
      if (queued) spread(cover, QUEUED * count, count, woken, last, amount * queued);
    });
    for (let x = 0; x < count; x++) {
      // What the scheduler shows as some wait, a lock's event may explain.
      const explained = Math.max(0, cover[locks + x] - cover[LOCKED * count + x] - cover[QUEUED * count + x] - cover[STOPPED * count + x]);
      cover[LOCKED * count + x] += explained;
      for (const vague of [WAITING, IDLE]) cover[vague * count + x] = Math.max(0, cover[vague * count + x] - explained);
      let blocked = 0;
      for (let activity = RUNNING + 1; activity < ACTIVITIES.length; activity++) blocked += cover[activity * count + x];
      if (this.owner.tid && this.sources.blocked?.name === "offcpu") cover[x] = Math.min(cover[x], Math.max(0, 1 - blocked));
      const all = cover[x] + blocked, found = (cover[FOUND * count + x] = Math.min(cover[FOUND * count + x], all));
      for (let activity = 0; found && activity < FOUND; activity++) cover[activity * count + x] *= 1 - found / all;
    }
    return cover;
  }

  // The stretches in which the thread worked without becoming idle or starting on another request, in order.
  get stretches() {
    if (this.found) return this.found;
    const events = [];
    this.each((series, row, activity, start, end, margin) => events.push({ series, row, activity, start, end, margin, request: series.samples.request[row] }));
    this.events = events.sort((a, b) => a.start - b.start);
    this.found = [];
    let open = null;
    for (const { activity, start, end, margin, request } of events) {
      const continues = open && start - open.end <= Math.max(LEAST_GAP_NS, 5 * margin) && (request === open.request || start < open.end);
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
    const nearest = (list, order) => list.filter((each) => distance(each) <= slack).sort((a, b) => order(a) - order(b))[0];
    return { stretch: nearest(this.stretches, distance), event: nearest(this.events, rank) };
  }
}

class Lanes {
  // `go` gets the changes to the view.
  constructor(profile, go) {
    Object.assign(this, { profile, go, canvas: $("tracks"), scroller: $("lane-scroller"), rows: [], outlined: null, dragged: null });
    this.scroller.addEventListener("scroll", () => this.draw());
    new ResizeObserver(() => this.draw()).observe(this.scroller);
    followDrags(this.canvas, (ends) => {
      this.dragged = ends;
      this.draw();
    }, (ends, event) => (ends ? go(rangeBetween(ends, this.canvas.clientWidth, this.from, this.to)) : this.click(event)));
    this.canvas.addEventListener("pointermove", (event) => this.point(this.dragged ? null : event));
    this.canvas.addEventListener("pointerleave", () => this.point(null));
  }

  static isPossible(data) { return data.end > data.start && data.series.some((series) => series.showsThreads && series.samples.size); }

  get all() {
    if (this.lanes) return this.lanes;
    const { owners, series: every } = this.profile.data, byName = new Map();
    const ofOwner = owners.map((owner, number) => owner.frame >= 0 && entryOf(byName, `${owner.process} ${owner.frame}`, () => new Lane(owner, number)));
    for (const series of every.filter((each) => each.showsThreads)) {
      const table = series.samples;
      for (let row = 0; row < table.size; row++) {
        const lane = ofOwner[table.keys.owner[table.key[row]]];
        if (lane) entryOf(lane.rowsBySeries, series, () => []).push(row);
      }
    }
    const { compare } = new Intl.Collator("en", { numeric: true });
    return (this.lanes = [...byName.values()].filter((lane) => lane.rowsBySeries.size).sort((a, b) => compare(a.owner.name, b.owner.name)));
  }

  // Processes and their pools come by their busy time in the range, and the threads of a pool by name.
  arrange(filter) {
    const { data } = this.profile, processes = new Map(), rows = [];
    this.activities = new Set();
    for (const lane of this.all.filter(({ number }) => filter.owners[number])) {
      let busy = 0, isSeen = false;
      lane.each((series, row, activity, start, end, margin, role) => {
        if (!filter.overlaps(start, end) || !filter.passes(series.samples, row)) return;
        isSeen = true;
        this.activities.add(activity);
        if (series.samples.part[row]) this.activities.add(QUEUED);
        if (activity !== IDLE) busy += filter.portion(series.samples, row, series.values[row]) * (2 * margin || 1) * (role === "locks" && lane.sources.blocked ? 1e-9 : 1);
      });
      if (!busy && !(isSeen && (filter.view.idle || filter.view.thread))) continue;
      const pool = entryOf(entryOf(processes, lane.owner.process, () => new Map()), lane.owner.pool, () => ({ busy: 0, lanes: [] }));
      pool.busy += busy;
      pool.lanes.push(lane);
    }
    const busyIn = (pools) => sumOf([...pools.values()], (pool) => pool.busy);
    for (const [process, pools] of [...processes].sort((a, b) => busyIn(b[1]) - busyIn(a[1]))) {
      const stops = stopsOf(this.profile, filter).filter((stop) => stop.process === process), pid = data.processes.length > 1 && process >= 0 ? { pid: String(data.processes[process].pid) } : {};
      if (stops.length) this.activities.add(STOPPED);
      if (stops.length || pid.pid) rows.push({ name: pid.pid ? data.processes[process].name : "JVM stops", className: "process", stops, changes: pid });
      for (const [name, { lanes }] of [...pools].sort((a, b) => b[1].busy - a[1].busy)) {
        if (lanes.length > 1) rows.push({ name, className: "pool", changes: { ...pid, thread: name } });
        for (const lane of lanes) rows.push({ name: lane.owner.name, className: lanes.length > 1 ? "member" : "", lane, stops, changes: { ...pid, thread: this.idOf(lane.owner) } });
      }
    }
    return rows;
  }

  // A thread's name, unless another in its process has the same.
  idOf({ name, tid, process }) {
    this.nameCounts ??= this.all.reduce((counts, { owner }) => addTo(counts, `${owner.process} ${owner.name}`, 1), new Map());
    return tid && (this.nameCounts.get(`${process} ${name}`) > 1 || !name) ? String(tid) : name;
  }

  // `matches` has a flag for each frame that the search finds, or is null.
  show(filter, matches) {
    if (filter === this.filter && matches === this.matches) return this.draw();
    const { frames, starts, depths } = this.profile, found = new Map();
    this.matches = matches;
    this.isFound = matches && ((stack) => entryOf(found, stack, () => frames.subarray(starts[stack], starts[stack] + depths[stack]).some((frame) => matches[frame])));
    const { start, end } = this.profile.data, rows = this.arrange(filter);
    Object.assign(this, { filter, rows: rows.slice(0, MOST_LANES), outlined: null, picture: null });
    const [from, to] = filter.span, margin = filter.hasRange || !Number.isFinite(from) ? 0 : Math.max((to - from) / 20, 10e6);
    this.from = Number.isFinite(from) ? from - margin : Math.min(start, to - 1e6);
    this.to = Number.isFinite(to) ? to + margin : Math.max(end, from + 1e6);
    const names = this.rows.map(({ name, className, changes }) =>
      button(`lane ${Object.values(changes)}`, { className, title: name, onclick: () => this.go(changes) }, element("bdi", {}, name)));
    const more = rows.length - names.length;
    $("lane-names").replaceChildren(...names, more ? paragraph(`${formatCount(more)} more; choose a pool or a process.`, "faint") : "",
      rows.length ? "" : paragraph("No thread was busy.", "faint"));
    $("lane-legend").replaceChildren(...ACTIVITIES.flatMap((name, activity) =>
      (this.activities.has(activity) ? [element("span", {}, swatch(`var(--activity${activity})`), name)] : [])),
    matches ? element("span", {}, swatch("var(--match)"), "found by the search") : "");
    this.draw();
  }

  // Paints the lanes in sight. A fillRect for each pixel of each would be too slow.
  paint(width, height, top) {
    const image = new ImageData(width, height), pixels = new Uint32Array(image.data.buffer);
    const colors = [...ACTIVITIES.map((_, activity) => `--activity${activity}`), "--match"].map((name) => {
      const rgb = parseInt(cssValue(name).slice(1), 16);
      return new Uint32Array(Uint8Array.of(rgb >> 16, rgb >> 8, rgb, 255).buffer)[0];
    });
    for (let index = Math.floor(top / LANE); index < this.rows.length && index * LANE < top + height; index++) {
      const cover = this.rows[index].lane?.coverage(this.filter, this.from, this.to, width, this.isFound), floor = (index + 1) * LANE - 2 - top;
      for (let x = 0; cover && x < width; x++) {
        let total = 0, filled = 0, below = 0;
        for (let activity = 0; activity < colors.length; activity++) total += cover[activity * width + x];
        for (let activity = 0; activity < colors.length && total; activity++) {
          const share = cover[activity * width + x] / Math.max(total, 1);
          below += share;
          const upTo = Math.min(LANE - 3, Math.max(Math.round(below * (LANE - 3)), filled + (share > 0.002)));
          for (; filled < upTo; filled++) if (floor - filled >= 0 && floor - filled < height) pixels[(floor - filled) * width + x] = colors[activity];
        }
      }
    }
    const picture = element("canvas", { width, height });
    picture.getContext("2d").putImageData(image, 0, 0);
    this.paintStops(picture.getContext("2d"), width, height, top);
    return picture;
  }

  // Each stop is a mark in its process's lane, and a veil over the threads' lanes as dense as the stops are there.
  paintStops(context, width, height, top) {
    const scale = width / (this.to - this.from), covers = new Map();
    context.fillStyle = cssValue(`--activity${STOPPED}`);
    for (let index = Math.floor(top / LANE); index < this.rows.length && index * LANE < top + height; index++) {
      const { stops, lane } = this.rows[index];
      const cover = stops && entryOf(covers, stops, () => {
        const bins = new Float32Array(width);
        for (const { start, end, total } of stops) spread(bins, 0, width, (start - this.from) * scale, (end - this.from) * scale, total * scale);
        return bins;
      });
      cover?.forEach((share, x) => {
        if (share <= (lane ? 0.05 : 0)) return;
        const size = lane ? LANE : Math.max(3, Math.min(share, 1) * (LANE - 3));
        context.globalAlpha = lane ? Math.min(share, 1) * 0.25 : 1;
        context.fillRect(x, (index + 1) * LANE - top - size - !lane, 1, size);
      });
    }
  }

  draw() {
    const width = this.canvas.clientWidth, { clientHeight: height, scrollTop: exactTop } = this.scroller, top = Math.round(exactTop);
    if (!this.filter || !width || !height) return;
    const state = [width, height, top, document.documentElement.dataset.theme].join(), xOf = (ns) => ((ns - this.from) / (this.to - this.from)) * width;
    if (!this.picture || state !== this.painted) [this.picture, this.painted] = [this.paint(width, height, top), state];
    this.canvas.style.height = `${height}px`;
    const context = prepareCanvas(this.canvas, width, height);
    context.fillStyle = cssValue("--raised");
    this.rows.forEach(({ className }, index) => className !== "pool" && context.fillRect(0, index * LANE + 2 - top, width, LANE - 3));
    context.imageSmoothingEnabled = false;
    context.drawImage(this.picture, 0, 0);
    Object.assign(context, { strokeStyle: cssValue("--ink"), lineWidth: 1.5, fillStyle: cssValue("--accent") });
    if (this.outlined) {
      const { from, to, index } = this.outlined;
      context.strokeRect(xOf(from), index * LANE + 1 - top, xOf(to) - xOf(from), LANE - 1);
    }
    context.globalAlpha = 0.2;
    if (this.dragged) context.fillRect(this.dragged[0], 0, this.dragged[1] - this.dragged[0], height);
    $("lane-axis").style.width = `${width}px`;
    drawAxis(prepareCanvas($("lane-axis"), width, AXIS), this.from, this.to, width, 0);
  }

  // What is under the pointer: its range, lines that describe it, and the changes to the view that select it.
  find({ offsetX, offsetY }) {
    const index = Math.floor((offsetY + this.scroller.scrollTop) / LANE), { lane, stops, changes } = this.rows[index] ?? {};
    const pixel = (this.to - this.from) / this.canvas.clientWidth, ns = this.from + offsetX * pixel, { profile } = this;
    const around = (start, end) => ({ index, from: Math.floor(start / 1e3) * 1e3, to: Math.floor(end / 1e3 + 1) * 1e3 });
    if (!lane) {
      const stop = stops?.filter(({ start, end }) => start - 3 * pixel <= ns && ns <= end + 3 * pixel).sort((a, b) => b.longest - a.longest)[0];
      if (!stop) return null;
      const reach = stop.reach ? `, ${formatTime(stop.reach / Math.max(stop.count, 1))} of it to reach the safepoint` : "";
      const kind = profile.series("safepoint") ? { kind: "safepoint", thread: "", ...NO_FOCUS } : {};
      return { ...around(stop.start, stop.end), lines: [stop.name, `${formatTime(stop.longest)} at ${formatOffset(stop.start, pixel)}${reach}`], changes: { ...changes, ...kind } };
    }
    const { stretch, event } = lane.at(ns, 3 * pixel);
    if (!event) return null;
    const table = event.series.samples, key = table.key[event.row], { stack, self } = table.keys;
    const innermost = profile.frameOf(stack[key], profile.depths[stack[key]] - 1), request = profile.data.requests?.[table.request[event.row] - 1];
    // Where the stretch would select nothing narrower than the range, the one event does.
    const chosen = stretch && event.activity !== IDLE && (stretch.start > this.from + pixel || stretch.end < this.to - pixel) ? stretch : event;
    const margin = chosen.end > chosen.start ? 0 : chosen.margin;
    const kind = profile.series(this.filter.view.kind)?.showsThreads ? {} : { kind: (profile.series("wall") ?? event.series).name, ...NO_FOCUS };
    const lines = [lane.owner.name, `${ACTIVITIES[event.activity]}${event.margin ? "" : ` for ${formatTime(event.end - event.start)}`} at ${formatOffset(event.start, pixel)}`,
      profile.nameAndLine(profile.frameOf(stack[key], self[key])), profile.shade(innermost) === DETAIL_SHADE && profile.name(innermost),
      profile.data.endpoints?.[table.endpoint[event.row] - 1], request && `trace ${request.trace}`];
    return { ...around(chosen.start - margin, chosen.end + margin), lines, changes: { ...changes, ...kind, idle: this.filter.view.idle || event.activity === IDLE } };
  }

  point(event) {
    this.outlined = event && this.find(event);
    const [title, ...lines] = this.outlined?.lines.filter(Boolean) ?? [];
    if (title === undefined) showTip();
    else showTip(event, element("b", {}, title), ...lines.map((line) => paragraph(line)), paragraph(`Click to select these ${formatTime(this.outlined.to - this.outlined.from)}`, "faint"));
    this.draw();
  }

  click(event) {
    const found = this.find(event);
    showTip();
    if (found) this.go({ ...found.changes, from: found.from, to: found.to, lanes: true });
  }
}
