// Bars for the whole recording's time. Dragging selects a range, and a click clears it.

const AXIS = 16;
const BAR = 4;
const SHORTEST_BAR_NS = 50e6;
const SAMPLES_IN_A_BAR = 4;

// Calls `onDrag` with the two ends while the pointer is dragged, in pixels, and `onDrop` with them or with null.
function followDrags(canvas, onDrag, onDrop) {
  let anchor = null;
  const ends = ({ offsetX }) =>
    Math.abs(offsetX - anchor) < 4
      ? null
      : [Math.max(0, Math.min(offsetX, anchor)), Math.min(canvas.clientWidth, Math.max(offsetX, anchor))];
  canvas.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    canvas.setPointerCapture(event.pointerId);
    anchor = event.offsetX;
  });
  canvas.addEventListener("pointermove", (event) => anchor !== null && onDrag(ends(event)));
  canvas.addEventListener("pointercancel", () => {
    anchor = null;
    onDrag(null);
  });
  canvas.addEventListener("pointerup", (event) => {
    if (anchor === null) return;
    const dropped = ends(event);
    anchor = null;
    onDrag(null);
    onDrop(dropped, event);
  });
}

// The range between two pixels of a canvas that shows `start` to `end`, with no more digits than the pointer can mean.
function rangeBetween(ends, width, start, end) {
  const step = Math.max(1e3, 10 ** Math.floor(Math.log10((end - start) / width)));
  const [from, to] = ends.map((x) => Math.round((start + (x / width) * (end - start)) / step) * step);
  return { from, to: Math.max(to, from + step) };
}

// The range of whole microseconds that holds an event.
const rangeAround = (start, end) => ({ from: Math.floor(start / 1e3) * 1e3, to: Math.floor(end / 1e3 + 1) * 1e3 });

function drawAxis(context, start, end, width, y) {
  const least = ((end - start) * 90) / width;
  const power = 10 ** Math.floor(Math.log10(least));
  const rounds =
    least < 10e9
      ? [1, 2, 5, 10].map((times) => times * power)
      : [30, 60, 120, 300, 600, 1800, 3600].map((s) => s * 1e9);
  const gap = rounds.find((ns) => ns >= least) ?? Math.ceil(least / 3600e9) * 3600e9;
  Object.assign(context, { fillStyle: cssValue("--faint"), font: "11px system-ui, sans-serif" });
  for (let i = Math.ceil(start / gap); i * gap < end - ((end - start) * 45) / width; i++) {
    const x = Math.round(((i * gap - start) / (end - start)) * width);
    context.fillRect(x, y, 1, 5);
    context.fillText(formatOffset(i * gap || 0, gap), x + 4, y + 9);
  }
}

// Divides `amount` among the bins from `first` to `last`, which may have fractions and lie outside. `offset` is where
// the `count` bins start in `bins`.
function spread(bins, offset, count, first, last, amount) {
  if (last <= first) {
    if (first >= 0 && first <= count) bins[offset + Math.min(Math.floor(first), count - 1)] += amount;
    return;
  }
  const density = amount / (last - first);
  for (let bin = Math.max(0, Math.floor(first)); bin < Math.min(count, last); bin++)
    bins[offset + bin] += density * (Math.min(last, bin + 1) - Math.max(first, bin));
}

class Timeline {
  // `onRange` gets {from, to}, and whether it only adjusts the range before.
  constructor(data, onRange) {
    Object.assign(this, { data, onRange, canvas: $("timeline"), dragged: null });
    new ResizeObserver(() => this.draw()).observe(this.canvas);
    followDrags(
      this.canvas,
      (ends) => {
        this.dragged = ends;
        this.draw();
      },
      (ends) =>
        onRange(ends ? rangeBetween(ends, this.canvas.clientWidth, data.start, data.end) : { from: null, to: null }),
    );
    this.canvas.addEventListener("keydown", (event) => this.press(event));
  }

  press(event) {
    const { start, end } = this.data;
    const { hasRange, from, to } = this.filter;
    const size = Math.ceil((end - start) / 50e3) * 1e3;
    const step = { ArrowLeft: -size, ArrowRight: size }[event.key];
    if (!step || event.altKey) return;
    event.preventDefault();
    const first = Math.max(from, start);
    const length = hasRange ? Math.min(to, end) - first : 0;
    const moved = event.shiftKey || !hasRange ? first : Math.max(start, Math.min(first + step, end - length));
    this.onRange(
      {
        from: moved,
        to: Math.min(end, moved + (event.shiftKey || !hasRange ? Math.max(size, length + step) : length)),
      },
      hasRange,
    );
  }

  // `marked` has a flag for each key of the series that the zoom, the card and the search leave; or it is null.
  show(filter, series, marked) {
    Object.assign(this, { filter, series, marked, bins: [] });
    this.draw();
  }

  // The first `count` bins have everything, and the second what is marked.
  fill(count) {
    const { filter, series, marked, data } = this;
    const table = series.samples;
    const scale = count / (data.end - data.start);
    const bins = new Float64Array(2 * count);
    const margin = series.sampleNs[0] / 2; // a sample stands for the time around it
    if (series.sites && !filter.view.allocated && !filter.splitsProcesses)
      return fillWithHistories(filter, series, marked, bins);
    for (let row = 0; row < table.size; row++) {
      if (!filter.passes(table, row) || (table.keys.activity[table.key[row]] === IDLE && !filter.view.idle)) continue;
      const first = (table.start[row] - margin - data.start) * scale;
      const last = first + (table.duration[row] + 2 * margin) * scale;
      spread(bins, 0, count, first, last, series.values[row]);
      if (marked?.[table.key[row]]) spread(bins, count, count, first, last, series.values[row]);
    }
    return bins;
  }

  caption(most, binNs) {
    const { series, filter } = this;
    const peak = formatRate(most, binNs, series) || formatValue(Math.round(most), series);
    if (!series.sites) return most ? `${series.title}, up to ${peak}` : series.title;
    return filter.view.allocated || filter.splitsProcesses
      ? "When what survives was allocated"
      : `Retained, up to ${formatValue(most, series)}`;
  }

  draw() {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    const { start, end } = this.data;
    if (!width || !this.filter) return;
    // A bar of only one or two samples would show their jitter, and not the load.
    const barNs = Math.max(SHORTEST_BAR_NS, this.series.samples.slot, SAMPLES_IN_A_BAR * this.series.sampleNs[0]);
    const count = Math.ceil(Math.min(width / BAR, Math.max(20, (end - start) / barNs)));
    if (this.bins.length !== 2 * count) this.bins = this.fill(count);
    const context = prepareCanvas(this.canvas, width, height);
    const floor = height - AXIS;
    const step = width / count;
    const most = Math.max(...this.bins.subarray(0, count));
    const xOf = (ns) => Math.max(0, Math.min(width, ((ns - start) / (end - start)) * width));
    context.fillStyle = cssValue("--raised");
    context.fillRect(0, 0, width, floor);
    const colors = [cssValue("--bar"), cssValue("--match")];
    this.bins.forEach((value, bin) => {
      const bar = value && Math.max(1, (value / most) * (floor - 16));
      context.fillStyle = colors[+(bin >= count)];
      context.fillRect((bin % count) * step, floor - bar, step - 1, bar);
    });

    const ends = this.dragged ?? (this.filter.hasRange && [xOf(this.filter.from), xOf(this.filter.to)]);
    if (ends) {
      Object.assign(context, { fillStyle: cssValue("--page"), globalAlpha: 0.65 });
      context.fillRect(0, 0, ends[0], floor);
      context.fillRect(ends[1], 0, width, floor);
      Object.assign(context, { strokeStyle: cssValue("--accent"), globalAlpha: 1, lineWidth: 1.5 });
      context.strokeRect(ends[0], 1, ends[1] - ends[0], floor - 2);
    }
    drawAxis(context, start, end, width, floor);
    context.fillText(this.caption(most, (end - start) / count), 5, 9);
  }
}
