// The flame graph, with the root on top. The canvas is only as large as the window, however deep the stacks are.

const ROW = 19;
const LEAST_WIDTH = 1;
const LEAST_LABELLED = 26;

class Flame {
  // `onPoint` gets the node under the pointer or the keyboard, or null, and the pointer's event if there is one.
  // `onZoom` gets a path.
  constructor(onPoint, onZoom) {
    Object.assign(this, { canvas: $("flame"), scroller: $("scroller"), onPoint, onZoom, rows: [] });
    this.scroller.addEventListener("scroll", () => this.draw());
    new ResizeObserver(() =>
      this.tree && this.scroller.clientWidth !== this.width ? this.layOut() : this.draw(),
    ).observe(this.scroller);
    this.canvas.addEventListener("pointermove", (event) => onPoint(this.nodeAt(event), event));
    this.canvas.addEventListener("pointerleave", () => onPoint(this.selected));
    this.canvas.addEventListener(
      "click",
      (event) => this.nodeAt(event) && onZoom(this.tree.pathTo(this.nodeAt(event))),
    );
  }

  // With `seeksSite`, the view is of few events, and their call site matters more than the root.
  show(tree, matches, seeksSite) {
    const isNewTree = tree !== this.tree;
    const isNewSearch = matches !== this.matches;
    const isNewZoom = String(tree.zoom) !== String(this.tree?.zoom);
    const isNewKind = tree.series !== this.tree?.series || tree.reversed !== this.tree.reversed;
    Object.assign(this, { tree, matches, matchingNodes: new Map() });
    if (isNewTree) {
      this.selected = null;
      this.layOut();
    }
    const hits =
      matches && (isNewTree || isNewSearch)
        ? this.rows.flat().filter(({ node }) => node?.parent && this.isMatch(node))
        : [];
    if (isNewZoom && tree.zoom.length) this.reveal(tree.zoom.length, 0.1);
    else if (hits.length)
      this.reveal(hits.reduce((widest, box) => (box.width > widest.width + 1 ? box : widest)).node.depth, 0.5);
    else if (isNewTree && seeksSite && !tree.reversed) this.reveal(tree.siteDepth, 0.5);
    else if (isNewZoom || isNewKind) this.scroller.scrollTop = 0;
    this.draw();
  }

  // Under a framework, what matters is a hundred rows down. If a row is out of sight, or nearly, this scrolls it to a
  // share of the height.
  reveal(depth, share) {
    const { scroller } = this;
    const top = depth * ROW;
    if (top < scroller.scrollTop || top > scroller.scrollTop + scroller.clientHeight * 0.75)
      scroller.scrollTop = top - share * scroller.clientHeight;
  }

  isMatch(node) {
    return entryOf(this.matchingNodes, node, () => this.tree.isMatch(node, this.matches));
  }

  // Boxes by row. Neighbours too narrow to tell apart share one box without a node.
  layOut() {
    const { tree } = this;
    const width = (this.width = this.scroller.clientWidth);
    const scale = width / tree.top.value;
    this.rows = tree.top.value ? tree.path.map((node) => [{ node, x: 0, width }]) : [];
    for (let row = [{ node: tree.top }]; row.length && tree.top.value && width;) {
      const next = [];
      for (const { node } of row) {
        for (const child of node ? tree.children(node) : []) {
          const x = child.offset * scale;
          const size = child.value * scale;
          const last = next.at(-1);
          if (size >= LEAST_WIDTH) next.push({ node: child, x, width: size });
          else if (last && !last.node && x - last.x - last.width < LEAST_WIDTH) last.width = x + size - last.x;
          else next.push({ node: null, x, width: size });
        }
      }
      this.rows.push((row = next));
    }
    $("extent").style.height = `max(100%, ${this.rows.length * ROW}px)`;
    this.draw();
  }

  colorOf(node, colors) {
    const { tree, matches } = this;
    if (!node) return colors.dimmed;
    if (matches && node.parent) return this.isMatch(node) ? colors.match : colors.dimmed;
    if (!tree.profile.isDiff) return colors.shades[tree.shade(node)];
    const change = tree.mayBeChance(node.before, node.after)
      ? 0
      : (node.after - node.before) / (Math.max(node.after, node.before) || 1);
    return colors.changes[Math.round(Math.sign(change) * Math.sqrt(Math.abs(change)) * 10) + 10];
  }

  static colors() {
    const tint = (name, steps) => `color-mix(in srgb, ${cssValue(name)} ${steps * 8}%, ${cssValue("--dimmed")})`;
    const changes = Array.from({ length: 21 }, (_, i) => (i > 10 ? tint("--grew", i - 10) : tint("--shrank", 10 - i)));
    return {
      changes,
      shades: SHADES.map((_, shade) => cssValue(`--shade${shade}`)),
      dimmed: cssValue("--dimmed"),
      match: cssValue("--match"),
      text: cssValue("--on-frame"),
      ink: cssValue("--ink"),
      faint: cssValue("--faint"),
    };
  }

  fit(context, node, room) {
    const whole = this.tree.text(node);
    if (context.measureText(whole).width <= room) return whole;
    const short = shortName(whole, this.tree.shade(node));
    const width = context.measureText(short).width;
    if (width <= room) return short;
    return `${short.slice(0, Math.max(1, Math.floor((short.length * (room - 14)) / width)))}…`;
  }

  draw() {
    const { clientWidth, clientHeight, scrollTop } = this.scroller;
    const colors = Flame.colors();
    if (!this.tree || !clientWidth) return;
    this.canvas.style.height = `${clientHeight}px`;
    const context = prepareCanvas(this.canvas, clientWidth, clientHeight);
    for (
      let depth = Math.floor(scrollTop / ROW);
      depth < this.rows.length && depth * ROW < scrollTop + clientHeight;
      depth++
    ) {
      const y = depth * ROW - scrollTop;
      context.globalAlpha = depth < this.tree.zoom.length ? 0.55 : 1;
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
    const row = this.rows[Math.floor((offsetY + this.scroller.scrollTop) / ROW)];
    return row?.find(({ x, width }) => offsetX >= x && offsetX < x + width)?.node ?? null;
  }

  select(node) {
    const top = node.depth * ROW;
    const scroller = this.scroller;
    this.selected = node;
    scroller.scrollTop = Math.min(top, Math.max(scroller.scrollTop, top + ROW - scroller.clientHeight));
    this.draw();
    this.onPoint(node);
  }

  nodesAt(depth) {
    return (this.rows[depth] ?? []).map((box) => box.node).filter(Boolean);
  }

  // The widest box of the zoomed frame.
  get start() {
    return this.nodesAt(this.tree.zoom.length).sort((a, b) => b.value - a.value)[0];
  }

  // Zooms, and leaves the keyboard there.
  enter(node) {
    this.onZoom(this.tree.pathTo(node));
    if (this.start) this.select(this.start);
  }

  // Returns whether the key was the graph's.
  press(key) {
    const from =
      this.selected && this.nodesAt(this.selected.depth).includes(this.selected) ? this.selected : this.start;
    if (!from) return false;
    const row = this.nodesAt(from.depth);
    const below = this.nodesAt(from.depth + 1).filter((node) => node.parent === from);
    const moves = {
      ArrowUp: from.parent,
      ArrowDown: below.sort((a, b) => b.value - a.value)[0],
      ArrowLeft: row[row.indexOf(from) - 1],
      ArrowRight: row[row.indexOf(from) + 1],
    };
    if (key === "Enter") this.enter(from);
    else if (key in moves) this.select(moves[key] ?? from);
    return key === "Enter" || key in moves;
  }
}
