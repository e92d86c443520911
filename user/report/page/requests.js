// Time by endpoint, and the slowest requests; see report/requests.h. Each of them is a filter. In a table, a row's
// `endpoint` counts from 1 in data.endpoints. Its `request` counts from 1 in data.requests, to the first of its trace;
// it is negative for a request of any other trace. The table endpointTimes has a row for each part of each request,
// and one more whose weight is allocated bytes.

// The lanes' colour for each request_part.
const PART_ACTIVITIES = ["CPU", "lock", "network", "run queue", "stopped", "other wait", "idle"].map((name) =>
  ACTIVITIES.indexOf(name),
);
const MOST_REQUEST_CARDS = 100;

// The id in a pasted trace id or traceparent, or nothing.
const pastedTrace = (text) =>
  /^\s*(?:traceparent:\s*)?(?:\w\w-(?=\w+-))?([\da-f]{32})(?:-[\da-f]{16}-\w\w)?\s*$/i.exec(text)?.[1].toLowerCase();

// A bar as long as the parts are of `whole`, and their figures.
function partsOf(data, parts, whole) {
  const names = [...data.requestParts, "unknown"];
  const shown = [...parts.keys()].filter((part) => parts[part] > 0);
  const color = (part) => `var(--activity${PART_ACTIVITIES[part]})`;
  const bar = element("div", { className: "parts" });
  for (const part of shown) {
    bar.append(element("span", { title: names[part] }));
    Object.assign(bar.lastChild.style, { background: color(part), flex: `${parts[part] / whole} 0 0` });
  }
  return [
    bar,
    element(
      "p",
      { className: "legend" },
      shown.map((part) => element("span", {}, swatch(color(part)), `${names[part]} ${formatTime(parts[part])}`)),
    ),
  ];
}

function requestNotes({ profile: { data }, filter, view }) {
  const missing = data.requestParts.filter((_, part) => !(data.measuredParts & (1 << part)));
  return remarks([
    missing.length > 0 && `Not recorded: ${missing.join(", ")}.`,
    filter.hasRange && "A request that overlaps the range counts whole.",
    view.thread && "A request counts for the thread on which it was first seen.",
  ]);
}

// The view for a choice in one of these panels. From the findings, it goes on to the kind that shows most of that time.
function changesToShow({ profile, view }, changes, parts, panel) {
  const names = parts[0] > sumOf(parts) / 2 ? ["cpu", "wall", "offcpu"] : ["wall", "offcpu", "lock", "cpu"];
  const kind = view.kind === FINDINGS ? (names.find((name) => profile.series(name)) ?? profile.data.chosen) : view.kind;
  return { ...changes, kind, panel, zoom: [], card: "" };
}

function endpointsPanel(page) {
  const { profile, view, go } = page;
  const { data, endpointTimes: table } = profile;
  const sums = new Map();
  // The other endpoints stay in the list, to be chosen.
  const filter = view.endpoint ? new Filter(profile, { ...view, endpoint: "" }) : page.filter;
  for (let row = 0; row < table.size; row++) {
    if (!filter.passes(table, row) || !filter.overlaps(table.start[row], table.start[row] + table.duration[row]))
      continue;
    const sum = entryOf(sums, table.endpoint[row], () => ({
      parts: data.requestParts.map(() => 0),
      count: 0,
      bytes: 0,
    }));
    const part = table.keys.part[table.key[row]];
    // Samples of a group of virtual threads are of no one request, and last as long as the recording.
    const weight = table.count[row] ? table.weight[row] : filter.portion(table, row, table.weight[row]);
    if (part < sum.parts.length) sum.parts[part] += weight;
    else Object.assign(sum, { count: sum.count + table.count[row], bytes: sum.bytes + weight });
  }
  const all = [...sums].sort((a, b) => sumOf(b[1].parts) - sumOf(a[1].parts) || a[0] - b[0]);
  const cards = all.slice(0, MOST_REQUEST_CARDS).map(([number, { parts, count, bytes }]) => {
    const name = data.endpoints[number - 1];
    const isSelected = view.endpoint === name;
    const card = element(
      "article",
      {},
      element("h3", {}, badge(formatTime(sumOf(parts))), name),
      partsOf(data, parts, sumOf(all[0][1].parts)),
      paragraph(`${counted(count, "request")} seen${bytes ? `, ${formatSize(bytes)} allocated` : ""}`, "faint"),
    );
    return selectable(card, `endpoint ${number}`, isSelected, () =>
      go(changesToShow(page, { endpoint: isSelected ? "" : name }, parts, "endpoints")),
    );
  });
  return [
    ...requestNotes(page),
    ...cards,
    !all.length && paragraph("No request passes the filters.", "faint"),
    moreLine(all.length - cards.length, ", each with less time"),
  ];
}

function requestsPanel(page) {
  const { profile, filter, view, go } = page;
  const { data } = profile;
  // A request that has only one sample has no duration.
  const all = data.requests.filter(
    ({ owner, endpoint, start, duration }) =>
      duration &&
      filter.owners[owner] &&
      (!filter.endpoint || endpoint === filter.endpoint) &&
      filter.overlaps(start, start + duration),
  );
  const shown = all.filter(({ trace }, i) => i < MOST_REQUEST_CARDS || trace === view.trace);
  const cards = shown.map(({ trace, endpoint, process, owner, start, duration, parts }) => {
    const isSelected = view.trace === trace;
    const { name } = data.owners[owner];
    const card = element(
      "article",
      {},
      element("h3", {}, badge(formatTime(duration)), data.endpoints[endpoint - 1]),
      partsOf(data, parts, Math.max(all[0].duration, sumOf(parts))),
      element(
        "p",
        { className: "faint" },
        element("code", {}, trace),
        ` at ${formatOffset(start)}${name ? ` in ${name}` : ""}`,
      ),
      profile.whereIs(process),
    );
    return selectable(card, `request ${trace} ${start}`, isSelected, () =>
      go(changesToShow(page, { trace: isSelected ? "" : trace, lanes: true }, parts, "requests")),
    );
  });
  const { count, key, keys } = profile.endpointTimes;
  const seen = sumOf(count.filter((_, row) => keys.part[key[row]] === data.requestParts.length));
  const kept = data.requests.length;
  const cut = seen > kept ? ` The page has the slowest ${formatCount(kept)} of ${formatCount(seen)}.` : "";
  return [
    paragraph(`By the time from their first event to their last.${cut}`, "faint"),
    ...requestNotes(page),
    ...cards,
    !all.length && paragraph("None passes the filters.", "faint"),
    moreLine(all.length - shown.length, "; choose an endpoint or a range"),
  ];
}
