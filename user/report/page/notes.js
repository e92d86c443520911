// What concerns a whole process: stops, deadlocks, losses and gaps. Each follows the range, and the processes that the
// filters leave.

// As enum stop_kind in report/event_log.h.
const [SAFEPOINT, COLLECTION] = [0, 1];

// The rows of a table about processes that lie in the range.
function rowsOfProcesses({ data }, filter, table) {
  const rows = [];
  for (let row = 0; row < table.size; row++) {
    const key = table.key[row];
    const { process } = data.owners[table.keys.owner[key]];
    const start = table.start[row];
    const end = start + table.duration[row];
    if (filter.hasProcess(process) && start <= filter.span[1] && end >= filter.span[0])
      rows.push({
        row,
        process,
        start,
        end,
        name: data.names[table.keys.name[key]],
        kind: table.keys.kind[key],
        count: table.count[row],
        total: table.weight[row],
      });
  }
  return rows;
}

// A safepoint is clipped to the range, and a GC pause counts whole, as in the text.
function everyStop(profile, filter) {
  const table = profile.stops;
  return (filter.stops ??= rowsOfProcesses(profile, filter, table)
    .map((stop) => {
      const { row, start, end, total } = stop;
      if (stop.kind === COLLECTION) return { ...stop, name: "GC pause", longest: end - start, reach: 0 };
      const from = Math.max(start, filter.from);
      const to = Math.min(end, filter.to);
      const many = total / (end - start);
      const reach = many * Math.max(0, Math.min(start + table.part[row] / many, to) - from);
      return {
        ...stop,
        name: stop.name ?? "Safepoint",
        start: from,
        end: to,
        total: filter.portion(table, row, total),
        longest: to - from,
        reach,
      };
    })
    .filter((stop) => stop.kind === COLLECTION || stop.longest > 0));
}

// Each pause is a safepoint too, so it is listed only for a process whose safepoints were not recorded.
function stopsOf(profile, filter) {
  const { keys } = profile.stops;
  const { owners } = profile.data;
  const hasSafepoints = new Set(
    [...keys.owner].filter((_, key) => keys.kind[key] === SAFEPOINT).map((owner) => owners[owner].process),
  );
  return everyStop(profile, filter).filter((stop) => stop.kind === SAFEPOINT || !hasSafepoints.has(stop.process));
}

const greatest = (list, value) => list.reduce((most, item) => Math.max(most, value(item)), 0);

function stopLines(stops) {
  const [safepoints, pauses] = [SAFEPOINT, COLLECTION].map((kind) => stops.filter((stop) => stop.kind === kind));
  const sums = (list, noun) => {
    const count = Math.max(
      sumOf(list, (stop) => stop.count),
      1,
    );
    const total = formatTime(sumOf(list, (stop) => stop.total));
    const longest = formatTime(greatest(list, (stop) => stop.longest));
    return `${counted(count, noun)}, ${total} in all, the longest ${longest}`;
  };
  const reach = formatTime(sumOf(safepoints, (stop) => stop.reach));
  return [
    safepoints.length && `Safepoints: ${sums(safepoints, "stop")}; ${reach} went to reaching them`,
    pauses.length && `Collections: ${sums(pauses, "pause")}`,
  ];
}

// What the selection lacks of one kind of event, or of any.
function omissionLines(profile, filter, series) {
  const { data } = profile;
  const lines = [];
  const losses = new Map();
  data.sides.forEach(({ gaps, lost }, side) => {
    const label = profile.isDiff ? [" before", " after"][side] : "";
    for (const { text, pids } of gaps.filter((gap) => gap.kinds.includes(series?.name ?? ""))) {
      const own = data.processes.filter(({ pid }, i) => pids.includes(pid) && filter.processes[i]);
      const whose = filter.processes.includes(false) ? own.length : pids.length;
      if (pids.length && !whose) continue;
      const subject = whose > 1 ? `${whose} processes` : own[0]?.name;
      lines.push([`Incomplete${label}`, subject, text].filter(Boolean).join(": "));
    }
    // The losses of a comparison are known by side only.
    for (const [reason, count] of lost) lines.push(`Lost${label}: ${formatCount(count)} ${reason}`);
  });
  for (const { name, count } of profile.losses ? rowsOfProcesses(profile, filter, profile.losses) : [])
    addTo(losses, name, count);
  return [
    ...lines,
    ...ranked(losses).map(([reason, count]) => `Lost: ${formatCount(count)} ${reason}`),
    ...linesOf(series ? data.alignment : data.unread),
  ];
}

function notesPanel({ profile, filter }) {
  const { data } = profile;
  const byProcess = new Map();
  const entry = (process) => entryOf(byProcess, process, () => ({ stops: [], peaks: [] }));
  for (const stop of profile.stops ? everyStop(profile, filter) : []) entry(stop.process).stops.push(stop);
  for (const peak of profile.peaks ? rowsOfProcesses(profile, filter, profile.peaks) : [])
    entry(peak.process).peaks.push(peak);
  const cards = [...byProcess].map(([process, { stops, peaks }]) => {
    const resident = greatest(peaks, (peak) => peak.count);
    const heap = greatest(peaks, (peak) => peak.total);
    const lines = [
      ...stopLines(stops),
      resident && `Memory: at most ${formatSize(resident)} resident${heap ? `, heap in use ${formatSize(heap)}` : ""}`,
    ];
    return element(
      "article",
      {},
      process >= 0 && element("h3", {}, data.processes[process].name),
      lines.filter(Boolean).map((line) => paragraph(line)),
    );
  });
  const notes = [...omissionLines(profile, filter, null).map((line) => paragraph(line)), ...cards];
  return notes.length ? notes : [paragraph("There is no note on this selection.", "faint")];
}

// The text has a heading for each cycle, an indented line for each thread, and that thread's frames further in.
function deadlocksPanel({ profile, filter }) {
  const shown = profile.data.deadlocks.filter(
    ({ process, start, end }) => filter.hasProcess(process) && filter.overlaps(start, end),
  );
  const cards = shown
    .flatMap(({ text }) => text.trim().split(/\n(?! )/))
    .map((cycle) => {
      const [heading, ...lines] = cycle.split("\n");
      return element(
        "article",
        {},
        element("h3", {}, heading),
        lines.map((line) => paragraph(line.trim(), line.startsWith("   ") ? "faint" : "")),
      );
    });
  return cards.length ? cards : [paragraph("There is no deadlock in this selection.", "faint")];
}
