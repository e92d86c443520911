// The tree of a selection. An item is a stack with its value. A node is a range of items that have their first `depth`
// labels in common. Its children are found when it is first wide enough to be drawn, so the work follows what is on the
// screen and not the size of the profile.
//
// A zoom is a path of steps, each a method, a line of one, or a thread. It selects items whatever the labels are, so
// switching Lines or Threads divides the same events in another way.

class Tree {
  constructor(profile, series, selection, view) {
    Object.assign(this, {
      profile,
      series,
      selection,
      frames: profile.frames,
      reversed: view.reversed,
      lines: view.lines,
      zoom: view.zoom,
    });
    this.labels = profile.labels(view.lines);
    this.byLabel = new Array(this.labels.texts.length).fill(null);
    this.everyItem = this.makeItems();

    // The path is drawn as it is, but for its last step, which is divided by line like any node below it.
    const path = [this.makeNode(null, -1)];
    const isOnCard = cardTest(profile, series, view.card);
    for (const _ of view.zoom) path.push(this.makeNode(path.at(-1), -1));
    this.items = this.everyItem.filter((item) => {
      const steps = isOnCard(item.key) ? this.follow(item, path) : -1;
      if (steps >= 0) Tree.count(path[steps], item);
      return steps === view.zoom.length;
    });
    for (let depth = path.length - 1; depth > 0; depth--) Tree.count(path[depth - 1], path[depth]);
    if (view.threads) for (const item of this.items) this.addThread(item);

    this.root = path[0];
    this.zoomed = path.at(-1);
    this.path = path.slice(0, Math.max(1, view.zoom.length));
    const { value, before, after } = this.zoomed;
    this.top = { ...this.path.at(-1), from: 0, to: this.items.length, value, before, after, stands: this.path.at(-1) };
  }

  // In a comparison a box is as wide as the mean of its two shares, so that what has gone stays in sight.
  makeItems() {
    const { profile } = this;
    const { sums, totals } = this.selection;
    const { stack, owner } = this.series.samples.keys;
    const items = [];
    for (let key = 0; key < stack.length; key++) {
      const before = profile.isDiff ? sums[0][key] / (totals[0] || 1) : 0;
      const after = profile.isDiff ? sums[1][key] / (totals[1] || 1) : 0;
      const value = profile.isDiff ? (before + after) / 2 : sums[0][key];
      if (!value) continue;
      const thread = profile.data.owners[owner[key]].frame;
      items.push({
        key,
        start: profile.starts[stack[key]],
        depth: profile.depths[stack[key]],
        thread,
        threadAt: -1,
        value,
        before,
        after,
      });
    }
    return items;
  }

  // Returns how many steps of the zoom the item takes. Names the nodes of `path` on the way.
  follow(item, path) {
    const { profile, zoom } = this;
    let level = 0;
    for (; level < zoom.length; level++) {
      if (item.threadAt < 0 && item.thread >= 0 && profile.step(item.thread, 0) === zoom[level]) item.threadAt = level;
      if (level >= Tree.depthOf(item)) break;
      const frame = this.frameAt(item, level);
      const isMethod = profile.step(frame, 0) === zoom[level];
      if (!isMethod && profile.step(frame, 1) !== zoom[level]) break;
      const node = path[level + 1];
      if (node.shade < 0)
        Object.assign(node, {
          name: isMethod ? profile.name(frame) : profile.nameAndLine(frame),
          frame,
          shade: profile.shade(frame),
        });
    }
    return level;
  }

  // A thread goes just inside its process, or else just inside the zoom. Reversed, it comes last.
  addThread(item) {
    if (item.thread < 0 || item.threadAt >= 0) return;
    const inProcess = +(this.profile.shade(this.frames[item.start]) === OWNER_SHADE);
    item.threadAt = Math.max(this.reversed ? item.depth - inProcess : inProcess, this.zoom.length);
  }

  makeNode(parent, label) {
    const depth = parent ? parent.depth + 1 : 0;
    return {
      parent,
      label,
      depth,
      from: 0,
      to: 0,
      offset: 0,
      value: 0,
      before: 0,
      after: 0,
      children: null,
      shade: -1,
      frame: -1,
      name: "",
    };
  }

  static count(node, item) {
    node.value += item.value;
    node.before += item.before;
    node.after += item.after;
  }

  static depthOf(item) {
    return item.depth + (item.threadAt >= 0);
  }

  frameAt(item, level) {
    if (level === item.threadAt) return item.thread;
    const own = level - (item.threadAt >= 0 && level > item.threadAt);
    return this.frames[item.start + (this.reversed ? item.depth - 1 - own : own)];
  }

  text(node) {
    return node.label >= 0 ? this.labels.texts[node.label] : node.parent ? node.name : "all";
  }

  // The depth of the frame that the heaviest stack is charged to.
  get siteDepth() {
    const heaviest = this.items.reduce((most, item) => (item.value > most.value ? item : most), this.items[0]);
    return heaviest ? this.series.samples.keys.self[heaviest.key] + 1 : 0;
  }

  // The zoom that shows a node.
  pathTo(node) {
    const steps = [];
    for (; node.label >= 0; node = node.parent) steps.push(this.profile.step(node.frame, +this.lines));
    return [...this.zoom.slice(0, node.depth), ...steps.reverse()];
  }

  children(node) {
    if (node.children) return node.children;
    const { ofFrame, texts } = this.labels;
    const items = this.items.slice(node.from, node.to);
    const children = [];
    const owners = items.map((item) => {
      if (Tree.depthOf(item) <= node.depth) return null;
      const frame = this.frameAt(item, node.depth);
      const label = ofFrame[frame];
      if (!this.byLabel[label]) {
        children.push((this.byLabel[label] = this.makeNode(node.stands ?? node, label)));
        this.byLabel[label].frame = frame;
      }
      Tree.count(this.byLabel[label], item);
      this.byLabel[label].to++;
      return this.byLabel[label];
    });
    children.sort(this.reversed ? (a, b) => b.value - a.value : (a, b) => (texts[a.label] < texts[b.label] ? -1 : 1));

    let next = node.from;
    let offset = node.offset;
    for (const child of children) {
      const size = child.to;
      this.byLabel[child.label] = null;
      child.from = child.to = next;
      child.offset = offset;
      next += size;
      offset += child.value;
    }
    items.forEach((item, i) => {
      this.items[owners[i] ? owners[i].to++ : next++] = item;
    });
    return (node.children = children);
  }

  // A node's value by some property of its frames, the largest first.
  split(node, property) {
    const sums = new Map();
    for (let i = node.from; i < node.to; i++)
      addTo(sums, property(this.frameAt(this.items[i], node.depth - 1)), this.items[i].value);
    return ranked(sums);
  }

  shade(node) {
    if (node.shade < 0)
      node.shade = node.label >= 0 ? this.split(node, (frame) => this.profile.shade(frame))[0][0] : OWNER_SHADE;
    return node.shade;
  }

  // `matches` has a flag for each frame.
  isMatch(node, matches) {
    if (node.label < 0) return Boolean(matches[node.frame]);
    for (let i = node.from; i < node.to; i++) if (matches[this.frameAt(this.items[i], node.depth - 1)]) return true;
    return false;
  }

  hasMatch(item, matches) {
    for (let at = item.start; at < item.start + item.depth; at++) if (matches[this.frames[at]]) return true;
    return item.threadAt >= 0 && Boolean(matches[item.thread]);
  }

  // The sums of a node's stacks that have a matching frame, each stack once.
  matched(node, matches) {
    const sums = this.makeNode(null, -1);
    for (let i = node.from; i < node.to; i++)
      if (this.hasMatch(this.items[i], matches)) Tree.count(sums, this.items[i]);
    return sums;
  }

  // Even if it is too narrow to be drawn.
  widestMatch(matches) {
    let best = null;
    for (const open = [this.top]; open.length;) {
      const node = open.pop();
      if (best && node.value <= best.value) continue;
      if (node.label >= 0 && this.isMatch(node, matches)) best = node;
      else if (this.children(node).length === 1 || this.matched(node, matches).value > (best?.value ?? 0))
        for (const child of this.children(node)) open.push(child);
    }
    return best;
  }

  // Whether sampling noise could explain a change of shares, by the test of baseline__is_significant. The page applies
  // it to any selection, which is why it cannot take the answers from there.
  mayBeChance(before, after) {
    const [m, n] = this.selection.sizes;
    const pooled = (before * m + after * n) / (m + n);
    if (!m || !n) return false;
    const variance = Math.max(
      (before * (1 - before)) / m + (after * (1 - after)) / n,
      pooled * (1 - pooled) * (1 / m + 1 / n),
      1e-18,
    );
    return Math.abs(after - before) <= this.profile.data.significantErrors * Math.sqrt(variance);
  }

  // For each label and side, what the zoomed items spent in it, and in it or below it. Recursion counts once.
  get methods() {
    if (this.methodSums) return this.methodSums;
    const { ofFrame, texts } = this.labels;
    const levels = this.series.samples.keys.self;
    return (this.methodSums = (this.profile.isDiff ? ["before", "after"] : ["value"]).map((side) => {
      const self = new Float64Array(texts.length);
      const total = new Float64Array(texts.length);
      const seenIn = new Int32Array(texts.length);
      this.items.forEach((item, i) => {
        const value = item[side];
        for (let at = item.start; at < item.start + item.depth && value; at++) {
          const label = ofFrame[this.frames[at]];
          if (seenIn[label] !== i + 1) total[label] += value;
          seenIn[label] = i + 1;
        }
        if (item.threadAt >= 0) total[ofFrame[item.thread]] += value;
        self[ofFrame[this.frames[item.start + levels[item.key]]]] += value;
      });
      return { self, total };
    }));
  }
}
