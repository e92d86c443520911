
// The data, and the tree of a selection from it. The long lists are flat arrays of numbers:
//   frames         name, shade, line, name of the library or -1
//   stacks         number, outer frames shared with the stack before, how many follow, and those, outermost first
//   series.buckets   stack, thread or -1, twice the slot of time plus 1 if idle, value, further slots that share it
// In a comparison, slot 0 is before and slot 1 is after.

const BUCKET = 5;

class Profile {
  constructor(data) {
    this.data = data;
    this.isDiff = "after" in data;
    this.labelSets = [];

    const coded = data.stacks;
    let size = 0, count = 0;
    for (let at = 0; at < coded.length; at += 3 + coded[at + 2], count++) size += coded[at + 1] + coded[at + 2];
    this.frames = new Int32Array(size);
    this.starts = new Int32Array(count);
    this.depths = new Int32Array(count);
    for (let at = 0, before = 0, end = 0; at < coded.length;) {
      const stack = coded[at++], shared = coded[at++], own = coded[at++];
      this.frames.copyWithin(end, before, before + shared);
      this.starts[stack] = before = end;
      this.depths[stack] = shared + own;
      for (end += shared; end < before + shared + own;) this.frames[end++] = coded[at++];
    }
  }

  shade(frame) { return this.data.frames[4 * frame + 1]; }
  line(frame) { return this.data.frames[4 * frame + 2]; }
  library(frame) { return this.data.names[this.data.frames[4 * frame + 3]]; }
  name(frame) { return this.data.names[this.data.frames[4 * frame]]; }

  // Frames with one label are one box in the graph.
  labels(withLines) {
    if (this.labelSets[+withLines]) return this.labelSets[+withLines];
    const ofFrame = new Int32Array(this.data.frames.length / 4), texts = [], shades = [], numbers = new Map();
    for (let frame = 0; frame < ofFrame.length; frame++) {
      // libc and the kernel have names in common.
      const line = withLines ? this.line(frame) : 0, variant = this.shade(frame) === KERNEL_SHADE ? -1 : line;
      const key = this.data.frames[4 * frame] + variant * this.data.names.length;
      if (!numbers.has(key)) {
        numbers.set(key, texts.length);
        texts.push(line ? `${this.name(frame)}:${line}` : this.name(frame));
        shades.push(this.shade(frame));
      }
      ofFrame[frame] = numbers.get(key);
    }
    return (this.labelSets[+withLines] = { ofFrame, texts, shades });
  }

  // Adds up the buckets that `view` selects: by stack, and for the timeline by slot, whatever the time range is.
  select(view) {
    const buckets = view.series.buckets, slots = new Float64Array(this.data.slots);
    const stackCount = this.starts.length, items = [], byKey = new Map();
    for (let at = 0; at < buckets.length; at += BUCKET) {
      const stack = buckets[at], thread = buckets[at + 1], slot = buckets[at + 2] >> 1, span = buckets[at + 4] + 1;
      let value = buckets[at + 3];
      if ((buckets[at + 2] & 1 && !view.idle) || (view.allowed && !view.allowed[thread])) continue;
      for (let each = slot; each < Math.min(slot + span, slots.length); each++) slots[each] += value / span;
      if (view.range) {
        const before = (edge) => Math.round(value * Math.min(Math.max(edge - slot, 0), span) / span);
        value = before(view.range[1] + 1) - before(view.range[0]);
      }
      if (!value) continue;
      const key = view.threads ? stack + (thread + 1) * stackCount : stack;
      let item = byKey.get(key);
      if (!item) {
        item = { start: this.starts[stack], depth: this.depths[stack], thread, value: 0, before: 0, after: 0 };
        byKey.set(key, item);
        items.push(item);
      }
      if (!this.isDiff) item.value += value;
      else if (slot) item.after += value;
      else item.before += value;
    }
    const totals = this.isDiff ? Profile.normalise(items) : null;
    return { items, slots, totals, frames: view.threads ? this.addThreads(items) : this.frames };
  }

  // A box is as wide as the mean of its two shares, so that what has gone stays in sight.
  static normalise(items) {
    const totals = ["before", "after"].map((side) => items.reduce((sum, item) => sum + item[side], 0));
    for (const item of items) {
      item.before /= totals[0] || 1;
      item.after /= totals[1] || 1;
      item.value = (item.before + item.after) / 2;
    }
    return totals;
  }

  // Copies the items' stacks, each with its thread's frame just inside its process's.
  addThreads(items) {
    const frames = new Int32Array(items.reduce((size, item) => size + item.depth + 1, 0));
    let end = 0;
    for (const item of items) {
      const own = this.frames.subarray(item.start, item.start + item.depth), added = +(item.thread >= 0);
      frames.set(own, end + added);
      if (added) {
        frames[end] = own[0];
        frames[end + (this.shade(own[0]) === OWNER_SHADE)] = this.data.threads[item.thread].frame;
      }
      item.start = end;
      end += item.depth += added;
    }
    return frames;
  }
}

// A node is a range of items that have their first `depth` labels in common. Its children are found when it is first
// wide enough to be drawn, so the work follows what is on the screen and not the size of the profile.
class Tree {
  constructor(profile, selection, { lines, reversed }) {
    Object.assign(this, selection, { profile, reversed, labels: profile.labels(lines) });
    this.root = this.makeNode(null, -1);
    for (const item of this.items) Tree.count(this.root, item);
    this.byLabel = new Array(this.labels.texts.length).fill(null);
  }

  makeNode(parent, label) {
    const depth = parent ? parent.depth + 1 : 0;
    return { parent, label, depth, from: 0, to: 0, offset: 0, value: 0, before: 0, after: 0, children: null, shade: -1 };
  }

  static count(node, item) {
    node.to++;
    node.value += item.value;
    node.before += item.before;
    node.after += item.after;
  }

  frameAt(item, level) { return this.frames[item.start + (this.reversed ? item.depth - 1 - level : level)]; }
  text(node) { return node.parent ? this.labels.texts[node.label] : "all"; }

  children(node) {
    if (node.children) return node.children;
    const { ofFrame, texts } = this.labels, items = this.items.slice(node.from, node.to), children = [];
    const owners = items.map((item) => {
      if (item.depth <= node.depth) return null;
      const label = ofFrame[this.frameAt(item, node.depth)];
      if (!this.byLabel[label]) children.push((this.byLabel[label] = this.makeNode(node, label)));
      Tree.count(this.byLabel[label], item);
      return this.byLabel[label];
    });
    children.sort(this.reversed ? (a, b) => b.value - a.value : (a, b) => (texts[a.label] < texts[b.label] ? -1 : 1));

    let next = node.from, offset = node.offset;
    for (const child of children) {
      const size = child.to;
      this.byLabel[child.label] = null;
      child.from = child.to = next;
      child.offset = offset;
      next += size;
      offset += child.value;
    }
    items.forEach((item, i) => { this.items[owners[i] ? owners[i].to++ : next++] = item; });
    return (node.children = children);
  }

  // A node's value by some property of its frames, the largest first.
  split(node, property) {
    const sums = new Map();
    for (let i = node.from; i < node.to; i++) {
      const key = property(this.frameAt(this.items[i], node.depth - 1));
      sums.set(key, (sums.get(key) ?? 0) + this.items[i].value);
    }
    return [...sums].sort((a, b) => b[1] - a[1]);
  }

  shade(node) {
    if (node.shade < 0) node.shade = node.parent ? this.split(node, (frame) => this.profile.shade(frame))[0][0] : OWNER_SHADE;
    return node.shade;
  }

  // The sums of a node's stacks that have a matching label, each stack once.
  matched(node, matches) {
    const sums = this.makeNode(null, -1), ofFrame = this.labels.ofFrame;
    for (let i = node.from; i < node.to; i++) {
      const item = this.items[i], end = item.start + item.depth;
      let at = item.start;
      while (at < end && !matches[ofFrame[this.frames[at]]]) at++;
      if (at < end) Tree.count(sums, item);
    }
    return sums;
  }

  // For each label: in a comparison the changes of its shares, otherwise its values. Recursion counts once.
  get methods() {
    if (this.methodRows) return this.methodRows;
    const { ofFrame, texts, shades } = this.labels, rows = [];
    const self = new Float64Array(texts.length), total = new Float64Array(texts.length), seenIn = new Int32Array(texts.length);
    this.items.forEach((item, i) => {
      const value = this.profile.isDiff ? item.after - item.before : item.value, last = item.start + item.depth - 1;
      for (let at = item.start; at <= last; at++) {
        const label = ofFrame[this.frames[at]];
        if (seenIn[label] !== i + 1) total[label] += value;
        seenIn[label] = i + 1;
      }
      const isDetail = item.depth > 1 && this.profile.shade(this.frames[last]) === DETAIL_SHADE;
      self[ofFrame[this.frames[last - isDetail]]] += value;
    });
    seenIn.forEach((seen, label) => {
      if (seen) rows.push({ label, name: texts[label], shade: shades[label], self: self[label], total: total[label] });
    });
    return (this.methodRows = rows);
  }
}
