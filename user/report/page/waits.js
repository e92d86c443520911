// The waits of the selection, a card for each call site, reason and process. The figures and phrases are those of
// report/waits.c and report/holder_phrases.c, for whatever the filters leave.

// As enum share_role in report/event_log.h.
const [OTHER, NAMED_HOLDER, EXACT, ACTIVITY] = [0, 1, 2, 3];
const MOST_WAIT_CARDS = 100;

// What the address calls the card of a wait group, or of a leak suspect, in a process.
function cardId(profile, series, group, process) {
  const { site, reason, isIdle, isSampled, type, key } = (series.sites ?? profile.data.groups)[group];
  return hashOf([site, reason, isIdle, isSampled, type, key, profile.data.processes[process]?.pid].join()).toString(36);
}

// Returns a test of whether a key of the series' samples belongs to a card. Every key belongs to no card at all.
function cardTest(profile, series, card) {
  const { group, owner } = series.samples.keys;
  const { owners, processes } = profile.data;
  const known = new Map();
  return (key) => {
    if (!card || group[key] < 0) return !card;
    const { process } = owners[owner[key]];
    return entryOf(
      known,
      group[key] * (processes.length + 1) + process,
      () => cardId(profile, series, group[key], process) === card,
    );
  };
}

// As duration_class in report/waits.c: durations within 2% have the same.
function durationClass(ns) {
  const shift = Math.max(0, Math.floor(Math.log2(ns)) - 6);
  return shift * 64 + Math.floor(ns / 2 ** shift);
}

function percentile({ durations, count, slowest }, share) {
  let seen = 0;
  for (const [, bucket] of [...durations].sort((a, b) => a[0] - b[0])) {
    if ((seen += bucket.count) >= share * count) return Math.min(bucket.sum / bucket.count, slowest.duration);
  }
  return slowest.duration;
}

function addWait(wait, filter, table, row) {
  const start = table.start[row];
  const whole = table.duration[row];
  const count = table.count[row];
  const key = table.key[row];
  const from = Math.max(filter.from - start, 0);
  const to = Math.min(filter.to - start, whole);
  const duration = to - from;
  const weight = filter.portion(table, row, table.weight[row]);
  const bucket = entryOf(wait.durations, durationClass(duration), () => ({ count: 0, sum: 0 }));
  bucket.count += count;
  bucket.sum += count * duration;
  wait.reasons.add(table.keys.reason[key]);
  wait.count += count;
  wait.total += weight;
  wait.queue += count * Math.max(0, to - Math.max(whole - table.part[row] / count, from));
  if (table.keys.unfinished[key] || (wait.isLock && to < whole)) wait.unfinished += count;
  if (duration >= (wait.slowest?.duration ?? 0))
    wait.slowest = { start: start + from, duration, owner: table.keys.owner[key] };
}

function waitsOf(profile, filter, series) {
  const { owners, groups, processes, names } = profile.data;
  const waits = new Map();
  const { shares } = profile;
  const table = series.waits;
  const placeOf = ({ keys }, key) => keys.group[key] * (processes.length + 1) + owners[keys.owner[key]].process;
  for (let row = 0; row < table.size; row++) {
    const key = table.key[row];
    const group = table.keys.group[key];
    const start = table.start[row];
    const end = start + table.duration[row];
    const isInRange = end > start ? start < filter.to && end > filter.from : filter.overlaps(start, end);
    if (!isInRange || !filter.passes(table, row) || (groups[group].isIdle && !filter.view.idle)) continue;
    addWait(
      entryOf(waits, placeOf(table, key), () => ({
        ...groups[group],
        group,
        process: owners[table.keys.owner[key]].process,
        total: 0,
        count: 0,
        queue: 0,
        unfinished: 0,
        reasons: new Set(),
        durations: new Map(),
        shares: [new Map(), new Map(), new Map(), new Map()],
      })),
      filter,
      table,
      row,
    );
  }
  for (let row = 0; row < shares.size; row++) {
    const key = shares.key[row];
    const wait = waits.get(placeOf(shares, key));
    const ns = wait && filter.passes(shares, row) && filter.portion(shares, row, shares.weight[row]);
    if (ns) addTo(wait.shares[shares.keys.role[key]], names[shares.keys.name[key]], ns);
  }
  return [...waits.values()].sort((a, b) => b.total - a.total);
}

// As waits__finish heads a group: a * for each host or port that differs, and the run queue if that took longest.
function reasonOf({ names }, { reasons, isWoken, queue, total }) {
  if (!isWoken && reasons.size === 1) return names[[...reasons][0]];
  const shared = (one, other) => (one === other ? one : "*");
  const hostAndPort = (word) => /^(.*):(.*)$/s.exec(word);
  const words = [...reasons]
    .map((name) => names[name].slice(1, -1).split(" "))
    .reduce((all, next) =>
      all.slice(0, next.length).map((word, i) => {
        const [one, other] = [word, next[i]].map(hostAndPort);
        return one && other ? `${shared(one[1], other[1])}:${shared(one[2], other[2])}` : shared(word, next[i]);
      }),
    );
  return `[${isWoken && queue > total / 2 ? "run queue, after " : ""}${words.join(" ")}]`;
}

// The first few names with their shares of `total`.
function namedShares(names, most, total) {
  return names
    .slice(0, most)
    .filter(([, ns], i) => !i || ns / total >= 0.005)
    .map(([name, ns]) => `${name} (${formatPercent(ns / total)})`);
}

function wakerLines(wait) {
  const names = ranked(wait.shares[OTHER]);
  const shown = namedShares(names, 2, wait.total);
  return names.length
    ? [`woken by ${shown.join(", ")}${names.length > shown.length ? ` and ${names.length - shown.length} more` : ""}`]
    : [];
}

function activityLines(data, wait, known, total) {
  const activity = ranked(wait.shares[ACTIVITY]);
  const seen = sumOf(activity, ([, ns]) => ns);
  const exact = sumOf([...wait.shares[EXACT].values()]);
  const seesAll = data.seesBlocked && data.seesRunning;
  const scale = Math.min(seesAll && seen >= exact / 2 ? Math.max(seen, exact) : seen, known) / seen;
  const lines = activity
    .slice(0, 3)
    .filter(([, ns]) => (scale * ns) / total >= 0.05)
    .map(([name, ns]) => `the holder was in ${name} (${formatPercent((scale * ns) / total)})`);
  const missing = data.seesBlocked ? "CPU samples too" : "--offcpu to see it blocked";
  if (seen < known / 2 && !seesAll)
    lines.push(`no sample shows the holder for most of that time; record with ${missing}`);
  return lines;
}

function holderLines(data, wait) {
  const names = ranked(wait.shares[OTHER]);
  const named = ranked(wait.shares[NAMED_HOLDER]).map(([name]) => name);
  const lines = [];
  if (wait.isSampled ? names.length : wait.hasHolds) {
    const known = sumOf(names, ([, ns]) => ns);
    const total = Math.max(known, wait.total);
    const parts = namedShares(names, 3, total);
    const rest = names.slice(parts.length);
    const restShare = sumOf(rest, ([, ns]) => ns) / total;
    if (restShare >= 0.005) parts.push(`${rest.length} more (${formatPercent(restShare)})`);
    if (1 - known / total >= 0.005) parts.push(`unknown (${formatPercent(1 - known / total)})`);
    lines.push(`held by ${parts.join(", ")}`, ...(wait.isSampled ? [] : activityLines(data, wait, known, total)));
  }
  const more = named.length > 3 ? ` and ${named.length - 3} more` : "";
  if (named.length) lines.push(`held, for an unknown part of the time, by ${named.slice(0, 3).join(", ")}${more}`);
  return lines;
}

function slowestLine({ profile, view, href }, { slowest, queue, total, unfinished }) {
  const { name, process } = profile.data.owners[slowest.owner];
  const { start, duration } = slowest;
  const whose = {
    thread: name ?? view.thread,
    pid: profile.data.processes.length > 1 && process >= 0 ? String(profile.data.processes[process].pid) : view.pid,
  };
  const range = rangeAround(start, start + duration);
  const link = element(
    "a",
    { href: href({ ...whose, ...range, lanes: true, card: "", zoom: [] }), title: "Select this wait" },
    `slowest at ${formatTime(Math.max(start, 0))}`,
  );
  return element(
    "p",
    { className: "faint" },
    link,
    name !== undefined && ` in ${name}`,
    queue / total >= 0.01 && `; ${formatPercent(Math.min(queue / total, 1))} of all in the run queue`,
    unfinished > 0 && `; ${formatCount(unfinished)} had not ended`,
  );
}

function waitsPanel(page) {
  const { profile, filter, series, view, go } = page;
  const all = waitsOf(profile, filter, series);
  const waits = all.filter((wait) => page.isFound(wait.group));
  const rest = waits.slice(MOST_WAIT_CARDS);
  const cards = waits.slice(0, MOST_WAIT_CARDS).map((wait) => {
    const id = cardId(profile, series, wait.group, wait.process);
    const [p50, p99, slowest] = [percentile(wait, 0.5), percentile(wait, 0.99), wait.slowest.duration].map(formatTime);
    const figures = `${formatCount(wait.count)} × · p50 ${p50} · p99 ${p99} · slowest ${slowest}`;
    const card = element(
      "article",
      {},
      element("h3", {}, badge(formatTime(wait.total)), wrapping(wait.site)),
      paragraph(reasonOf(profile.data, wait)),
      wait.isSampled
        ? paragraph("sampled from unmounted virtual threads, so single waits are not timed", "faint")
        : [paragraph(figures), slowestLine(page, wait)],
      (wait.isLock ? holderLines(profile.data, wait) : wakerLines(wait)).map((line) => paragraph(line, "faint")),
      profile.whereIs(wait.process),
    );
    return selectable(card, `card ${id}`, view.card === id, () => go({ card: view.card === id ? "" : id, zoom: [] }));
  });
  const notes = [
    !all.length && (filter.select(series).idle ? "Only idle threads waited." : "No wait passes the filters."),
    all.length > waits.length && `The search hides ${counted(all.length - waits.length, "call site")}.`,
    profile.shares.slot > 0 &&
      (filter.hasRange || view.trace) &&
      `Holders and wakers are known only by steps of ${formatTime(profile.shares.slot)}.`,
    all.length && series.name === "offcpu" && "Short waits are sampled, so the counts are estimates.",
    all.length &&
      series.name === "condition" &&
      "These threads waited for something to happen, and not for a lock. That is not contention.",
  ];
  return [
    ...remarks(notes),
    ...cards,
    moreLine(rest.length, `, ${formatTime(sumOf(rest, (wait) => wait.total))} in all; search to narrow them down`),
  ];
}
