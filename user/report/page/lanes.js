// A lane for each thread, which shows what it did in the range, under a lane for the stops of its JVM. Where a pixel
// holds several activities, they divide its height.

const LANE = 16;
const MOST_LANES = 600;

class Lanes {
  // `go` gets the changes to the view.
  constructor(profile, go) {
    Object.assign(this, {
      profile,
      go,
      canvas: $("tracks"),
      scroller: $("lane-scroller"),
      rows: [],
      outlined: null,
      dragged: null,
    });
    this.scroller.addEventListener("scroll", () => this.draw());
    new ResizeObserver(() => this.draw()).observe(this.scroller);
    followDrags(
      this.canvas,
      (ends) => {
        this.dragged = ends;
        this.draw();
      },
      (ends, event) => (ends ? go(rangeBetween(ends, this.canvas.clientWidth, this.from, this.to)) : this.click(event)),
    );
    this.canvas.addEventListener("pointermove", (event) => this.point(this.dragged ? null : event));
    this.canvas.addEventListener("pointerleave", () => this.point(null));
  }

  static isPossible(data) {
    return data.end > data.start && data.series.some((series) => series.showsThreads && series.samples.size);
  }

  get all() {
    if (this.lanes) return this.lanes;
    const { owners, series: every } = this.profile.data;
    const byName = new Map();
    const ofOwner = owners.map(
      (owner, number) =>
        owner.frame >= 0 && entryOf(byName, `${owner.process} ${owner.frame}`, () => new Lane(owner, number)),
    );
    for (const series of every.filter((each) => each.showsThreads)) {
      const table = series.samples;
      for (let row = 0; row < table.size; row++) {
        const lane = ofOwner[table.keys.owner[table.key[row]]];
        if (lane) entryOf(lane.rowsBySeries, series, () => []).push(row);
      }
    }
    const { compare } = new Intl.Collator("en", { numeric: true });
    return (this.lanes = [...byName.values()]
      .filter((lane) => lane.rowsBySeries.size)
      .sort((a, b) => compare(a.owner.name, b.owner.name)));
  }

  // Processes and their pools come by their busy time in the range, and the threads of a pool by name.
  arrange(filter) {
    const { data } = this.profile;
    const processes = new Map();
    const rows = [];
    this.activities = new Set();
    for (const lane of this.all.filter(({ number }) => filter.owners[number])) {
      let busy = 0;
      let isSeen = false;
      lane.each((series, row, activity, start, end, margin, role) => {
        if (!filter.overlaps(start, end) || !filter.passes(series.samples, row)) return;
        isSeen = true;
        this.activities.add(activity);
        if (series.samples.part[row]) this.activities.add(QUEUED);
        if (activity !== IDLE)
          busy +=
            filter.portion(series.samples, row, series.values[row]) *
            (2 * margin || 1) *
            (role === "locks" && lane.sources.blocked ? 1e-9 : 1);
      });
      if (!busy && !(isSeen && (filter.view.idle || filter.view.thread))) continue;
      const pool = entryOf(
        entryOf(processes, lane.owner.process, () => new Map()),
        lane.owner.pool,
        () => ({ busy: 0, lanes: [] }),
      );
      pool.busy += busy;
      pool.lanes.push(lane);
    }
    const busyIn = (pools) => sumOf([...pools.values()], (pool) => pool.busy);
    for (const [process, pools] of [...processes].sort((a, b) => busyIn(b[1]) - busyIn(a[1]))) {
      const stops = stopsOf(this.profile, filter).filter((stop) => stop.process === process);
      const pid = data.processes.length > 1 && process >= 0 ? { pid: String(data.processes[process].pid) } : {};
      if (stops.length) this.activities.add(STOPPED);
      if (stops.length || pid.pid)
        rows.push({
          name: pid.pid ? data.processes[process].name : "JVM stops",
          className: "process",
          stops,
          changes: pid,
        });
      for (const [name, { lanes }] of [...pools].sort((a, b) => b[1].busy - a[1].busy)) {
        if (lanes.length > 1) rows.push({ name, className: "pool", changes: { ...pid, thread: name } });
        for (const lane of lanes)
          rows.push({
            name: lane.owner.name,
            className: lanes.length > 1 ? "member" : "",
            lane,
            stops,
            changes: { ...pid, thread: this.idOf(lane.owner) },
          });
      }
    }
    return rows;
  }

  // A thread's name, unless another in its process has the same.
  idOf({ name, tid, process }) {
    this.nameCounts ??= this.all.reduce(
      (counts, { owner }) => addTo(counts, `${owner.process} ${owner.name}`, 1),
      new Map(),
    );
    return tid && (this.nameCounts.get(`${process} ${name}`) > 1 || !name) ? String(tid) : name;
  }

  // `matches` has a flag for each frame that the search finds, or is null.
  show(filter, matches) {
    if (filter === this.filter && matches === this.matches) return this.draw();
    const { frames, starts, depths } = this.profile;
    const found = new Map();
    this.matches = matches;
    this.isFound =
      matches &&
      ((stack) =>
        entryOf(found, stack, () =>
          frames.subarray(starts[stack], starts[stack] + depths[stack]).some((frame) => matches[frame]),
        ));
    const { start, end } = this.profile.data;
    const rows = this.arrange(filter);
    Object.assign(this, { filter, rows: rows.slice(0, MOST_LANES), outlined: null, picture: null });
    const [from, to] = filter.span;
    const margin = filter.hasRange || !Number.isFinite(from) ? 0 : Math.max((to - from) / 20, 10e6);
    this.from = Number.isFinite(from) ? from - margin : Math.min(start, to - 1e6);
    this.to = Number.isFinite(to) ? to + margin : Math.max(end, from + 1e6);
    const names = this.rows.map(({ name, className, changes }) =>
      button(
        `lane ${Object.values(changes)}`,
        { className, title: name, onclick: () => this.go(changes) },
        element("bdi", {}, name),
      ),
    );
    this.canvas.style.height = 0; // so that the names decide the height
    const more = rows.length - names.length;
    $("lane-names").replaceChildren(
      ...names,
      moreLine(more, "; choose a pool or a process") || "",
      rows.length ? "" : paragraph("No thread was busy.", "faint"),
    );
    $("lane-legend").replaceChildren(
      ...[...this.activities].sort().map((activity) => legendEntry(`--activity${activity}`, ACTIVITIES[activity])),
      matches ? legendEntry("--match", "found by the search") : "",
    );
    this.draw();
  }

  // Paints the lanes in sight. A fillRect for each pixel of each would be too slow.
  paint(width, height, top) {
    const image = new ImageData(width, height);
    const pixels = new Uint32Array(image.data.buffer);
    const colors = [...ACTIVITIES.map((_, activity) => `--activity${activity}`), "--match"].map((name) => {
      const rgb = parseInt(cssValue(name).slice(1), 16);
      return new Uint32Array(Uint8Array.of(rgb >> 16, rgb >> 8, rgb, 255).buffer)[0];
    });
    for (let index = Math.floor(top / LANE); index < this.rows.length && index * LANE < top + height; index++) {
      const cover = this.rows[index].lane?.coverage(this.filter, this.from, this.to, width, this.isFound);
      const floor = (index + 1) * LANE - 2 - top;
      for (let x = 0; cover && x < width; x++) {
        let total = 0;
        let filled = 0;
        let below = 0;
        for (let activity = 0; activity < colors.length; activity++) total += cover[activity * width + x];
        for (let activity = 0; activity < colors.length && total; activity++) {
          const share = cover[activity * width + x] / Math.max(total, 1);
          below += share;
          const upTo = Math.min(LANE - 3, Math.max(Math.round(below * (LANE - 3)), filled + (share > 0.002)));
          for (; filled < upTo; filled++)
            if (floor - filled >= 0 && floor - filled < height) pixels[(floor - filled) * width + x] = colors[activity];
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
    const scale = width / (this.to - this.from);
    const covers = new Map();
    context.fillStyle = cssValue(`--activity${STOPPED}`);
    for (let index = Math.floor(top / LANE); index < this.rows.length && index * LANE < top + height; index++) {
      const { stops, lane } = this.rows[index];
      const cover =
        stops &&
        entryOf(covers, stops, () => {
          const bins = new Float32Array(width);
          for (const { start, end, total } of stops)
            spread(bins, 0, width, (start - this.from) * scale, (end - this.from) * scale, total * scale);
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
    const width = this.canvas.clientWidth;
    const { clientHeight: height, scrollTop: exactTop } = this.scroller;
    const top = Math.round(exactTop);
    if (!this.filter || !width || !height) return;
    const state = [width, height, top, document.documentElement.dataset.theme].join();
    const xOf = (ns) => ((ns - this.from) / (this.to - this.from)) * width;
    if (!this.picture || state !== this.painted) [this.picture, this.painted] = [this.paint(width, height, top), state];
    this.canvas.style.height = `${height}px`;
    const context = prepareCanvas(this.canvas, width, height);
    context.fillStyle = cssValue("--raised");
    this.rows.forEach(
      ({ className }, index) => className !== "pool" && context.fillRect(0, index * LANE + 2 - top, width, LANE - 3),
    );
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
    const index = Math.floor((offsetY + this.scroller.scrollTop) / LANE);
    const row = this.rows[index];
    const pixel = (this.to - this.from) / this.canvas.clientWidth;
    const ns = this.from + offsetX * pixel;
    const found = row?.lane ? this.findWork(row.lane, ns, pixel) : this.findStop(row?.stops ?? [], ns, pixel);
    if (!found) return null;
    return {
      index,
      ...rangeAround(found.start, found.end),
      lines: found.lines,
      changes: { ...row.changes, ...found.changes },
    };
  }

  findStop(stops, ns, pixel) {
    const near = stops.filter(({ start, end }) => start - 3 * pixel <= ns && ns <= end + 3 * pixel);
    const [stop] = near.sort((a, b) => b.longest - a.longest);
    if (!stop) return null;
    const reach = stop.reach
      ? `, ${formatTime(stop.reach / Math.max(stop.count, 1))} of it to reach the safepoint`
      : "";
    return {
      start: stop.start,
      end: stop.end,
      lines: [stop.name, `${formatTime(stop.longest)} at ${formatOffset(stop.start, pixel)}${reach}`],
      changes: this.profile.series("safepoint") ? { kind: "safepoint", thread: "", ...NO_FOCUS } : {},
    };
  }

  findWork(lane, ns, pixel) {
    const { profile } = this;
    const { view } = this.filter;
    const { stretch, event } = lane.at(ns, 3 * pixel);
    if (!event) return null;
    // Where the stretch would select nothing narrower than the range, the one event does.
    const isNarrower = stretch && (stretch.start > this.from + pixel || stretch.end < this.to - pixel);
    const { start, end, margin } = isNarrower && event.activity !== IDLE ? stretch : event;
    const kind = profile.series(view.kind)?.showsThreads
      ? {}
      : { kind: (profile.series("wall") ?? event.series).name, ...NO_FOCUS };
    return {
      start: end > start ? start : start - margin,
      end: end > start ? end : end + margin,
      lines: [lane.owner.name, ...this.describe(event, pixel)],
      changes: { ...kind, idle: view.idle || event.activity === IDLE },
    };
  }

  describe({ series: { samples: table }, row, activity, start, end, margin }, pixel) {
    const { profile } = this;
    const stack = table.keys.stack[table.key[row]];
    const innermost = profile.frameOf(stack, profile.depths[stack] - 1);
    const request = profile.data.requests?.[table.request[row] - 1];
    return [
      `${ACTIVITIES[activity]}${margin ? "" : ` for ${formatTime(end - start)}`} at ${formatOffset(start, pixel)}`,
      profile.nameAndLine(profile.frameOf(stack, table.keys.self[table.key[row]])),
      profile.shade(innermost) === DETAIL_SHADE && profile.name(innermost),
      profile.data.endpoints?.[table.endpoint[row] - 1],
      request && `trace ${request.trace}`,
    ];
  }

  point(event) {
    this.outlined = event && this.find(event);
    const [title, ...lines] = this.outlined?.lines.filter(Boolean) ?? [];
    if (title === undefined) showTip();
    else
      showTip(
        event,
        element("b", {}, title),
        ...lines.map((line) => paragraph(line)),
        paragraph(`Click to select these ${formatTime(this.outlined.to - this.outlined.from)}`, "faint"),
      );
    this.draw();
  }

  click(event) {
    const found = this.find(event);
    showTip();
    if (found) this.go({ ...found.changes, from: found.from, to: found.to, lanes: true });
  }
}
