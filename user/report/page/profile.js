// The data that report/page_*.c writes. Times are nanoseconds from the recording's start, and -1 refers to nothing.
// The long lists are flat arrays of numbers:
//   frames   name, shade, line, name of the library
//   stacks   number, outer frames shared with the stack before, how many follow, and those, outermost first
// An owner is a thread, or a process for events without one. Events come in tables; see report/timed_table.h. A table
// has `keys`, with the `fields` of each in turn, and columns with an entry for each row. In a comparison, `start` is
// the side.

class Table {
  constructor(coded) {
    const size = coded.key.length;
    const fields = coded.fields.split(" ");
    const { keys } = coded;
    Object.assign(this, { size, slot: coded.slot, key: coded.key, keyCount: keys.length / fields.length });
    this.keys = Object.fromEntries(
      fields.map((field, at) => {
        const column = new Int32Array(this.keyCount);
        for (let key = 0; key < column.length; key++) column[key] = keys[key * fields.length + at];
        return [field, column];
      }),
    );
    // A column is one number for all rows, the name of a column that it equals, or a unit and each row's multiple.
    for (const name of ["start", "duration", "count", "weight", "part", "endpoint", "request"]) {
      const cells = coded[name] ?? 0;
      const column = (this[name] = typeof cells === "string" ? this[cells] : new Float64Array(size));
      if (typeof cells === "number") column.fill(cells);
      for (let row = 0; Array.isArray(cells) && row < size; row++) column[row] = cells[row + 1] * cells[0];
    }
    for (let row = 1; row < size; row++) this.start[row] += this.start[row - 1];
  }
}

class Profile {
  constructor(data) {
    this.data = data;
    this.isDiff = data.sides.length > 1;
    this.labelSets = [];

    const coded = data.stacks;
    let size = 0;
    let count = 0;
    for (let at = 0; at < coded.length; at += 3 + coded[at + 2], count++) size += coded[at + 1] + coded[at + 2];
    this.frames = new Int32Array(size);
    this.starts = new Int32Array(count);
    this.depths = new Int32Array(count);
    for (let at = 0, before = 0, end = 0; at < coded.length;) {
      const stack = coded[at++];
      const shared = coded[at++];
      const own = coded[at++];
      this.frames.copyWithin(end, before, before + shared);
      this.starts[stack] = before = end;
      this.depths[stack] = shared + own;
      for (end += shared; end < before + shared + own;) this.frames[end++] = coded[at++];
    }

    for (const name of ["shares", "stops", "losses", "peaks", "endpointTimes"])
      this[name] = data[name] && new Table(data[name]);
    for (const series of data.series) {
      series.samples = new Table(series.samples);
      series.values = series.unit === "samples" ? series.samples.count : series.samples.weight;
      series.waits &&= new Table(series.waits);
      if (this.isDiff) this.findPrograms(series.samples.keys);
    }
  }

  // In a comparison, events without a thread name their process only in their outermost frame.
  findPrograms({ owner, stack }) {
    const { owners, processes } = this.data;
    this.programOwners ??= new Map();
    owner.forEach((number, key) => {
      const frame = this.frames[this.starts[stack[key]]];
      if (owners[number].process >= 0 || this.shade(frame) !== OWNER_SHADE || this.name(frame).startsWith("[")) return;
      const program = this.name(frame);
      owner[key] = entryOf(this.programOwners, program, () => {
        processes.push({ name: program, program, pod: "" });
        return owners.push({ frame: -1, process: processes.length - 1 }) - 1;
      });
    });
  }

  shade(frame) {
    return this.data.frames[4 * frame + 1];
  }

  line(frame) {
    return this.data.frames[4 * frame + 2];
  }

  library(frame) {
    return this.data.names[this.data.frames[4 * frame + 3]];
  }

  name(frame) {
    return this.data.names[this.data.frames[4 * frame]];
  }

  nameAndLine(frame) {
    return this.line(frame) ? `${this.name(frame)}:${this.line(frame)}` : this.name(frame);
  }

  frameOf(stack, level) {
    return this.frames[this.starts[stack] + level];
  }

  series(name) {
    return this.data.series.find((series) => series.name === name);
  }

  // What the address calls a process. A pid means nothing across the sides of a comparison.
  processId(process) {
    return this.isDiff ? process.program : String(process.pid);
  }

  // The line that tells a card's process from the others, or nothing if there are none.
  whereIs(process) {
    return this.data.processes.length > 1 && process >= 0 && fact("In", this.data.processes[process].name);
  }

  // Frames with one label are one box in the graph.
  labels(withLines) {
    if (this.labelSets[+withLines]) return this.labelSets[+withLines];
    const ofFrame = new Int32Array(this.data.frames.length / 4);
    const texts = [];
    const shades = [];
    const byName = new Int32Array(this.data.names.length);
    const others = new Map();
    for (let frame = 0; frame < ofFrame.length; frame++) {
      // libc and the kernel have names in common.
      const line = withLines ? this.line(frame) : 0;
      const variant = this.shade(frame) === KERNEL_SHADE ? -1 : line;
      const name = this.data.frames[4 * frame];
      const key = name + variant * byName.length;
      let number = variant ? others.get(key) : byName[name];
      if (!number) {
        number = texts.push(line ? this.nameAndLine(frame) : this.name(frame));
        shades.push(this.shade(frame));
        if (variant) others.set(key, number);
        else byName[name] = number;
      }
      ofFrame[frame] = number - 1;
    }
    return (this.labelSets[+withLines] = { ofFrame, texts, shades });
  }

  // What stands for a frame in the path of a zoom: for its method, or for just its line.
  step(frame, withLine) {
    this.steps ??= new Int32Array(this.data.frames.length / 2);
    const at = 2 * frame + withLine;
    if (this.steps[at]) return this.steps[at];
    const kernel = this.shade(frame) === KERNEL_SHADE ? "\t" : "";
    const line = withLine && this.line(frame) ? `\n${this.line(frame)}` : "";
    return (this.steps[at] = hashOf(this.name(frame) + kernel + line));
  }
}
