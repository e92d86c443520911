
// The flame graph, with the root on top. The canvas is only as large as the window, however deep the stacks are.

const ROW = 19;
const LEAST_WIDTH = 1;
const LEAST_LABELLED = 26;

class Flame {
  // `onPoint` gets the node under the pointer or the keyboard, or null, and the pointer's event if there is one.
  constructor(onPoint) {
    this.canvas = $("flame");
    this.scroller = $("scroller");
    this.onPoint = onPoint;
    this.rows = [];
    this.scroller.addEventListener("scroll", () => this.draw());
    new ResizeObserver(() => this.tree && this.layOut()).observe(this.scroller);
    this.canvas.addEventListener("pointermove", (event) => onPoint(this.nodeAt(event), event));
    this.canvas.addEventListener("pointerleave", () => onPoint(null));
    this.canvas.addEventListener("click", (event) => this.zoomTo(this.nodeAt(event) ?? this.zoomed));
  }

  // Stays zoomed into the same path, as far as the new tree has it.
  show(tree, matches) {
    const path = [];
    for (let node = this.tree?.reversed === tree.reversed && this.zoomed; node?.parent; node = node.parent) path.unshift(this.tree.text(node));
    Object.assign(this, { tree, matches, selected: null, zoomed: tree.root });
    for (const text of path) {
      const child = tree.children(this.zoomed).find((node) => tree.text(node) === text);
      if (!child) break;
      this.zoomed = child;
    }
    this.layOut();
  }

  highlight(matches) {
    this.matches = matches;
    this.draw();
  }

  zoomTo(node) {
    this.zoomed = node;
    this.layOut();
    this.onPoint(null);
  }

  // Boxes by row. Neighbours too narrow to tell apart share one box without a node.
  layOut() {
    const { tree, zoomed } = this, width = this.scroller.clientWidth, scale = width / zoomed.value;
    this.rows = [];
    for (let node = zoomed; node; node = node.parent) this.rows[node.depth] = [{ node, x: 0, width }];
    for (let row = this.rows[zoomed.depth]; row.length && zoomed.value;) {
      const next = [];
      for (const { node } of row) {
        for (const child of node ? tree.children(node) : []) {
          const x = (child.offset - zoomed.offset) * scale, size = child.value * scale, last = next.at(-1);
          if (size >= LEAST_WIDTH) next.push({ node: child, x, width: size });
          else if (last && !last.node && x - last.x - last.width < LEAST_WIDTH) last.width = x + size - last.x;
          else next.push({ node: null, x, width: size });
        }
      }
      this.rows.push((row = next));
    }
    $("extent").style.height = `${Math.max(this.rows.length * ROW, this.scroller.clientHeight)}px`;
    this.draw();
  }

  colorOf(node, colors) {
    if (!node) return colors.dimmed;
    if (this.matches && node.parent) return this.matches[node.label] ? colors.match : colors.dimmed;
    if (!this.tree.profile.isDiff) return colors.shades[this.tree.shade(node)];
    const change = (node.after - node.before) / (Math.max(node.after, node.before) || 1);
    return colors.changes[Math.round(Math.sign(change) * Math.sqrt(Math.abs(change)) * 10) + 10];
  }

  static colors() {
    const changes = Array.from({ length: 21 }, (_, i) =>
      `color-mix(in srgb, ${cssValue(i > 10 ? "--grew" : "--shrank")} ${Math.abs(i - 10) * 8}%, ${cssValue("--dimmed")})`);
    return {
      changes, shades: SHADES.map((_, shade) => cssValue(`--shade${shade}`)), dimmed: cssValue("--dimmed"),
      match: cssValue("--match"), text: cssValue("--on-frame"), ink: cssValue("--ink"), faint: cssValue("--faint"),
    };
  }

  fit(context, node, room) {
    const whole = this.tree.text(node);
    if (context.measureText(whole).width <= room) return whole;
    const short = shortName(whole, this.tree.shade(node)), width = context.measureText(short).width;
    return width <= room ? short : `${short.slice(0, Math.max(1, Math.floor((short.length * (room - 14)) / width)))}…`;
  }

  draw() {
    const { clientWidth, clientHeight, scrollTop } = this.scroller, colors = Flame.colors();
    this.canvas.style.height = `${clientHeight}px`;
    const context = prepareCanvas(this.canvas, clientWidth, clientHeight);
    if (!this.tree.root.value) {
      context.fillStyle = colors.faint;
      context.fillText("No event matches the filters and the range.", 4, ROW);
      return;
    }
    for (let depth = Math.floor(scrollTop / ROW); depth < this.rows.length && depth * ROW < scrollTop + clientHeight; depth++) {
      const y = depth * ROW - scrollTop;
      context.globalAlpha = depth < this.zoomed.depth ? 0.55 : 1;
      for (const { node, x, width } of this.rows[depth]) {
        context.fillStyle = this.colorOf(node, colors);
        context.fillRect(x, y, width > 3 ? width - 1 : width, ROW - 1);
        if (node && width >= LEAST_LABELLED) {
          context.fillStyle = colors.text;
          context.fillText(this.fit(context, node, width - 8), x + 4, y + ROW / 2, width - 6);
        }
        if (node && node === this.selected) {
          Object.assign(context, { strokeStyle: colors.ink, lineWidth: 2 });
          context.strokeRect(x + 1, y + 1, Math.max(width - 3, 1), ROW - 3);
        }
      }
    }
  }

  nodeAt({ offsetX, offsetY }) {
    const row = this.tree.root.value ? this.rows[Math.floor((offsetY + this.scroller.scrollTop) / ROW)] : null;
    return row?.find(({ x, width }) => offsetX >= x && offsetX < x + width)?.node ?? null;
  }

  select(node) {
    const top = node.depth * ROW, scroller = this.scroller;
    this.selected = node;
    scroller.scrollTop = Math.min(top, Math.max(scroller.scrollTop, top + ROW - scroller.clientHeight));
    this.draw();
    this.onPoint(node);
  }

  // Returns whether the key was the graph's.
  press(key) {
    const nodesAt = (depth) => (this.rows[depth] ?? []).map((box) => box.node).filter(Boolean);
    const from = this.selected && nodesAt(this.selected.depth).includes(this.selected) ? this.selected : this.zoomed;
    const row = nodesAt(from.depth), below = nodesAt(from.depth + 1).filter((node) => node.parent === from);
    const moves = {
      ArrowUp: from.parent, ArrowDown: below.sort((a, b) => b.value - a.value)[0],
      ArrowLeft: row[row.indexOf(from) - 1], ArrowRight: row[row.indexOf(from) + 1], Enter: from,
    };
    if (!(key in moves)) return false;
    if (key === "Enter") this.zoomTo(from);
    this.select(moves[key] ?? from);
    return true;
  }

  // Even if it is too narrow to be drawn.
  zoomToWidestMatch() {
    const { tree, matches } = this;
    let best = null;
    for (const open = [tree.root]; open.length;) {
      const node = open.pop();
      if (best && node.value <= best.value) continue;
      if (matches[node.label]) best = node;
      else if (tree.children(node).length === 1 || tree.matched(node, matches).value > (best?.value ?? 0)) for (const child of tree.children(node)) open.push(child);
    }
    if (!best) return;
    this.zoomTo(best);
    this.select(best);
  }
}
