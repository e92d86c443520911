// What survives, and the leak suspects. A range shows what was alive at its end, as --to does: the objects of the final
// snapshot if it holds that, and otherwise the totals that each site reported last. A series of survivors has
//   heaps   for each process, when its sites' histories start and end, and when its final snapshot was
//   sites   each with its heap, the key of its stack, and a history: time, bytes and samples in turn
// and samples whose time is their allocation's.

const SUSPECTS_OF_A_PROCESS = 20;

// The bytes and samples of a site at a time.
function retainedAt({ history }, ns) {
  let at = 0;
  while (at < history.length && history[at] <= ns) at += 3;
  return at ? [history[at - 2], history[at - 1]] : [0, 0];
}

const isBeforeSnapshot = (filter, heap) => !filter.view.allocated && filter.to < heap.snapshot;

// Adds each key's value to `sums`, and returns the bytes and samples of each site.
function selectSurvivors(filter, series, sums) {
  const { sites, heaps, samples: table } = series;
  const retained = sites.map(() => [0, 0]);
  for (let row = 0; row < table.size; row++) {
    const key = table.key[row];
    const site = table.keys.group[key];
    const heap = heaps[sites[site].heap];
    if (
      !filter.passes(table, row) ||
      (!filter.view.allocated && !filter.overlaps(heap.snapshot, Math.max(heap.snapshot, heap.end)))
    )
      continue;
    const part = (value) => (filter.view.allocated ? filter.portion(table, row, value) : value);
    sums[key] += part(series.values[row]);
    retained[site][0] += part(table.weight[row]);
    retained[site][1] += part(table.count[row]);
  }
  sites.forEach((site, i) => {
    const heap = heaps[site.heap];
    if (!isBeforeSnapshot(filter, heap) || filter.splitsProcesses || !filter.owners[table.keys.owner[site.key]]) return;
    retained[i] = retainedAt(site, filter.to);
    sums[site.key] += retained[i][+(series.unit === "samples")];
  });
  return retained;
}

// For the timeline; see Timeline.fill.
function fillWithHistories(filter, series, marked, bins) {
  const { start, end } = filter.profile.data;
  const count = bins.length / 2;
  const { owner, group } = series.samples.keys;
  const markedSites = new Set(group.filter((_, key) => marked?.[key]));
  series.sites.forEach((site, i) => {
    if (!filter.owners[owner[site.key]]) return;
    const { history } = site;
    const heap = series.heaps[site.heap];
    for (
      let bin = 0, at = 0;
      bin < count && start + (bin * (end - start)) / count <= Math.max(heap.end, heap.snapshot);
      bin++
    ) {
      while (at < history.length && history[at] <= start + ((bin + 1) * (end - start)) / count) at += 3;
      const value = at && history[at - (series.unit === "samples" ? 1 : 2)];
      bins[bin] += value;
      if (markedSites.has(i)) bins[count + bin] += value;
    }
  });
  return bins;
}

// A site's history within the range, as pairs of time and bytes.
function historyIn(filter, site, heap) {
  const from = Math.max(filter.from, heap.start);
  const to = Math.min(filter.to, heap.end);
  const points = [[from, retainedAt(site, from)[0]]];
  for (let at = 0; at < site.history.length; at += 3)
    if (site.history[at] > from && site.history[at] < to) points.push(site.history.slice(at, at + 2));
  return to > from ? [...points, [to, retainedAt(site, to)[0]]] : [];
}

function plotAxis(start, end, middle) {
  return element(
    "div",
    { className: "axis" },
    [formatOffset(start), middle, formatOffset(end)].map((mark) => element("span", {}, mark)),
  );
}

function growthPlot(history) {
  const [start] = history[0];
  const [end] = history.at(-1);
  const most = Math.max(...history.map(([, bytes]) => bytes));
  const points = history
    .map(([ns, bytes]) => `${(100 * (ns - start)) / (end - start)},${100 - (96 * bytes) / (most || 1)}`)
    .join(" ");
  const plot = svgShape("svg", {
    viewBox: "0 0 100 101",
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": "Retained bytes over time",
  });
  plot.append(svgShape("polygon", { points: `0,101 ${points} 100,101` }), svgShape("polyline", { points }));
  return [plot, plotAxis(start, end, `peak ${formatSize(most)}`)];
}

// The report's own phrases are about the whole site at the end, so a part of one gets the figures of that part.
function retainedLine(filter, site, heap, [bytes, samples], history) {
  if (!filter.hasRange && !filter.splitsProcesses && site.retained) return site.retained;
  const isBound = heap.mayHaveGarbage || (!heap.isNative && isBeforeSnapshot(filter, heap));
  const size = bytes ? `${isBound ? "up to " : ""}${formatSize(bytes)}` : "an unknown size";
  const gain = history.length && history.at(-1)[1] - Math.min(...history.map(([, each]) => each));
  const growth =
    gain && site.trend !== "steady" ? `, +${formatSize((gain * 1e9) / (history.at(-1)[0] - history[0][0]))}/s` : "";
  const error = heap.isNative ? "" : `, ±${formatPercent(1 / Math.sqrt(samples))}`;
  return `${size} retained (${counted(samples, "sample")}${error})${growth}`;
}

function suspectCard({ profile, filter, series, view, go }, number, retained) {
  const site = series.sites[number];
  const heap = series.heaps[site.heap];
  const id = cardId(profile, series, number, heap.process);
  const isPart = filter.splitsProcesses || (view.allocated && filter.hasRange);
  const trend = isPart ? "not judged" : site.trend;
  const history = isPart ? [] : historyIn(filter, site, heap);
  const card = element(
    "article",
    { className: trend === "growing" ? trend : "" },
    element("h3", {}, badge(trend), site.type),
    paragraph(retainedLine(filter, site, heap, retained, history)),
    fact("Made at", site.site),
    site.age && !isPart && !isBeforeSnapshot(filter, heap) && fact("Age:", site.age),
    site.holder && (heap.isNative ? paragraph(site.holder) : fact("Held by", site.holder.replaceAll(" <- ", " ← "))),
    site.difference && fact("Its stack", site.difference),
    profile.whereIs(heap.process),
    history.length > 0 && growthPlot(history),
  );
  return selectable(card, `card ${id}`, view.card === id, () => go({ card: view.card === id ? "" : id, zoom: [] }));
}

// A note that does not hold for every process names its own.
function heapNotes({ data }, heaps) {
  const byLine = new Map();
  for (const { notes, process } of heaps)
    for (const line of linesOf(notes)) entryOf(byLine, line, () => []).push(data.processes[process]?.name);
  return [...byLine].map(([line, names]) => (names.length < heaps.length ? `${names.join(", ")}: ${line}` : line));
}

function suspectNotes({ profile, filter, series, view }) {
  const heaps = series.heaps.filter(({ process }) => filter.hasProcess(process));
  const isEarly = heaps.some((heap) => isBeforeSnapshot(filter, heap));
  if (filter.splitsProcesses)
    return [
      "Growth is recorded for sites, not for threads or requests, so it is not judged.",
      isEarly && "Only the final snapshot knows the threads and requests of objects.",
    ];
  if (view.allocated && filter.hasRange) return ["What was allocated in the range, and survives to the end."];
  return [
    ...heapNotes(profile, heaps),
    filter.hasRange &&
      "Sizes are from the last measurement up to the range's end; verdicts are of the whole recording.",
    isEarly && heaps[0].isNative && "Sites that were empty at the end of the recording are missing.",
  ];
}

// Every process gets its own number of cards, so that a large heap cannot hide another's leak.
function suspectsPanel(page) {
  const { filter, series, view } = page;
  const retained = selectSurvivors(filter, series, new Float64Array(series.samples.keyCount));
  const counts = new Map();
  const shown = [];
  const rest = [];
  const all = [...retained.keys()].filter((number) => retained[number][1]);
  if (filter.splitsProcesses || (view.allocated && filter.hasRange))
    all.sort((a, b) => retained[b][0] - retained[a][0]);
  const found = all.filter((number) => page.isFound(number));
  for (const number of found) {
    const { heap } = series.sites[number];
    (addTo(counts, heap, 1).get(heap) <= SUSPECTS_OF_A_PROCESS ? shown : rest).push(number);
  }
  const restBytes = sumOf(rest, (number) => retained[number][0]);
  const notes = [
    ...suspectNotes(page),
    !all.length && "Nothing that passes the filters survives.",
    all.length > found.length && `The search hides ${counted(all.length - found.length, "site")}.`,
  ];
  return [
    ...remarks(notes),
    ...shown.map((number) => suspectCard(page, number, retained[number])),
    moreLine(rest.length, `, which retain ${formatSize(restBytes)}; search to narrow them down`),
  ];
}
