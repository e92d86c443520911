
// Bars for the slots of time. Dragging selects a range of them, and a click clears it.

const AXIS = 16;

class Timeline {
  // `onRange` gets [first, last] or null.
  constructor(data, onRange) {
    Object.assign(this, { data, onRange, canvas: $("timeline"), range: null, anchor: null, values: [] });
    const canvas = this.canvas;
    new ResizeObserver(() => this.draw()).observe(canvas);
    canvas.addEventListener("pointerdown", (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.anchor = event.offsetX;
    });
    canvas.addEventListener("pointermove", (event) => {
      if (this.anchor !== null) this.show(this.values, this.dragged(event));
    });
    canvas.addEventListener("pointerup", (event) => {
      if (this.anchor !== null) onRange(this.dragged(event));
      this.anchor = null;
    });
    canvas.addEventListener("keydown", (event) => this.press(event));
  }

  clamp(slot) { return Math.max(0, Math.min(this.data.slots - 1, slot)); }
  timeOf(slot) { return this.data.firstSlotNs + slot * this.data.slotNs; }
  describe([first, last]) { return `${formatOffset(this.timeOf(first))} to ${formatOffset(this.timeOf(last + 1))}`; }

  dragged({ offsetX }) {
    if (Math.abs(offsetX - this.anchor) < 3) return null;
    const slotAt = (x) => this.clamp(Math.floor((x / this.canvas.clientWidth) * this.data.slots));
    return [slotAt(Math.min(offsetX, this.anchor)), slotAt(Math.max(offsetX, this.anchor))];
  }

  press(event) {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key] * Math.ceil(this.data.slots / 50);
    if (!step) return;
    event.preventDefault();
    const [first, last] = this.range ?? [-Math.abs(step), -1];
    if (event.shiftKey) return this.onRange([this.clamp(first), this.clamp(Math.max(first, last + step))]);
    const moved = Math.max(0, Math.min(first + step, this.data.slots - 1 - (last - first)));
    this.onRange([moved, moved + last - first]);
  }

  show(values, range) {
    Object.assign(this, { values, range });
    this.draw();
  }

  draw() {
    const { clientWidth: width, clientHeight: height } = this.canvas, { range, values } = this;
    if (!width || !values.length) return;
    const context = prepareCanvas(this.canvas, width, height), floor = height - AXIS;
    const step = width / values.length, most = Math.max(...values) || 1;
    context.fillStyle = cssValue("--raised");
    context.fillRect(0, 0, width, floor);
    context.fillStyle = cssValue("--accent");
    values.forEach((value, slot) => {
      const bar = value && Math.max(1, (value / most) * (floor - 3));
      context.globalAlpha = range && (slot < range[0] || slot > range[1]) ? 0.2 : 0.7;
      context.fillRect(slot * step, floor - bar, step > 3 ? step - 1 : step, bar);
    });
    if (range) {
      context.globalAlpha = 0.12;
      context.fillRect(range[0] * step, 0, (range[1] - range[0] + 1) * step, floor);
    }
    context.globalAlpha = 1;
    this.drawAxis(context, width, floor);
  }

  drawAxis(context, width, floor) {
    const start = this.timeOf(0), span = this.timeOf(this.data.slots) - start;
    const rounds = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600].map((s) => s * 1e9);
    const least = (span * 90) / width, gap = rounds.find((ns) => ns >= least) ?? Math.ceil(least / 3600e9) * 3600e9;
    Object.assign(context, { fillStyle: cssValue("--faint"), font: "11px system-ui, sans-serif" });
    for (let ns = Math.ceil(start / gap) * gap; ns < start + span * (1 - 40 / width); ns += gap) {
      const x = Math.round(((ns - start) / span) * width);
      context.fillRect(x, floor, 1, 5);
      context.fillText(formatOffset(ns), x + 4, floor + 9);
    }
  }
}
