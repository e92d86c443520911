
// The panel beside the graph: methods, deadlocks, leak suspects, waits and notes. Each returns the elements to show.
// `find` searches the graph for a name.

const MOST_ROWS = 200;

function activates(target, action) {
  target.tabIndex = 0;
  target.addEventListener("click", () => getSelection().isCollapsed && action());
  target.addEventListener("keydown", (event) => event.key === "Enter" && action());
  return target;
}

// The first of `rows` in an order, without sorting them all.
function firstRows(rows, compare) {
  let kept = [], last = null;
  for (const row of rows) {
    if (last && compare(row, last) >= 0) continue;
    if (kept.push(row) < 4 * MOST_ROWS) continue;
    kept = kept.sort(compare).slice(0, MOST_ROWS);
    last = kept.at(-1);
  }
  return kept.sort(compare).slice(0, MOST_ROWS);
}

// `order` is {key, descending}; `onOrder` gets a new one.
function methodTable(tree, matches, order, onOrder, find) {
  const isDiff = tree.profile.isDiff, sign = order.descending ? -1 : 1;
  const ascending = order.key === "name" ? (a, b) => (a.name < b.name ? -1 : 1)
    : (a, b) => a[order.key] - b[order.key] || a.total - b.total;
  const rows = matches ? tree.methods.filter((row) => matches[row.label]) : tree.methods;
  const format = (value) => (isDiff ? formatChange(value) : formatShare(value / tree.root.value));

  const head = Object.entries({ self: "Self", total: "Total", name: "Method" }).map(([key, title]) => {
    const descending = key === order.key ? !order.descending : key !== "name";
    const cell = element("th", {}, element("button", { id: `sort-${key}`, onclick: () => onOrder({ key, descending }) }, title));
    if (key === order.key) cell.ariaSort = order.descending ? "descending" : "ascending";
    return cell;
  });
  const body = firstRows(rows, (a, b) => sign * ascending(a, b)).map((row) => {
    const short = shortName(row.name, row.shade), prefix = row.name.slice(0, -short.length - 1);
    const name = element("td", {}, swatch(`var(--shade${row.shade <= LAST_JAVA_SHADE ? 0 : row.shade})`), short,
      element("span", { className: "faint" }, short === row.name ? "" : ` ${prefix}`));
    const cells = [element("td", {}, format(row.self)), element("td", {}, format(row.total)), name];
    return activates(element("tr", { title: row.name }, ...cells), () => find(row.name));
  });
  const table = element("table", {}, element("thead", {}, element("tr", {}, ...head)), element("tbody", {}, ...body));
  const more = rows.length - body.length;
  return more ? [table, paragraph(`${formatCount(more)} more; search to narrow them down.`, "faint")] : [table];
}

function growthPlot(history) {
  const [start] = history[0], [end] = history.at(-1), most = Math.max(...history.map(([, bytes]) => bytes));
  const points = history.map(([ns, bytes]) => `${(100 * (ns - start)) / (end - start)},${100 - (96 * bytes) / (most || 1)}`).join(" ");
  const plot = svgShape("svg", { viewBox: "0 0 100 101", preserveAspectRatio: "none", role: "img", "aria-label": "Retained bytes over time" });
  plot.append(svgShape("polygon", { points: `0,101 ${points} 100,101` }), svgShape("polyline", { points }));
  const marks = [formatOffset(Math.max(start, 0)), `peak ${formatSize(most)}`, formatOffset(end)];
  return [plot, element("div", { className: "axis" }, ...marks.map((mark) => element("span", {}, mark)))];
}

const fact = (name, text) => element("p", {}, element("span", { className: "faint" }, `${name} `), text);
const withoutLine = (site) => site.replace(/:\d+$/, "");

function suspectCards(data, suspects, notes, find) {
  const cards = suspects.map((suspect) => {
    const { history, trend } = suspect;
    const card = element("article", { className: trend === "growing" ? trend : "" },
      element("h3", {}, element("span", { className: "badge" }, trend), suspect.type),
      paragraph([`${suspect.retained} (${suspect.confidence})`, suspect.growth].filter(Boolean).join(", ")),
      fact("Made at", suspect.site), fact("Age:", suspect.age));
    if (suspect.note) card.append(paragraph(suspect.note));
    if (suspect.path) card.append(fact("Held by", suspect.path.replaceAll(" <- ", " ← ")));
    if (suspect.difference) card.append(fact("Its stack", suspect.difference));
    if (data.processes.length > 1 && suspect.process >= 0) card.append(fact("In", data.processes[suspect.process].name));
    if (history.at(-1)[0] > history[0][0]) card.append(...growthPlot(history));
    return activates(card, () => find(withoutLine(suspect.site)));
  });
  return notes ? [paragraph(notes, "faint"), ...cards] : cards;
}

// The text has a heading for each cycle, an indented line for each thread, and that thread's frames further in.
function deadlockCards(text) {
  return text.trim().split(/\n(?! )/).map((cycle) => {
    const [heading, ...lines] = cycle.split("\n");
    return element("article", {}, element("h3", {}, heading),
      ...lines.map((line) => paragraph(line.trim(), line.startsWith("   ") ? "faint" : "")));
  });
}

function waitCards(waits, find) {
  const cards = waits.map((wait) => activates(element("article", {},
    element("h3", {}, element("span", { className: "badge" }, formatTime(wait.total)), wait.site),
    paragraph(wait.reason),
    ...(wait.sampled ? [] : [paragraph(`${formatCount(wait.count)} × · p50 ${formatTime(wait.p50)} · p99 ${formatTime(wait.p99)} · slowest ${formatTime(wait.slowest)}`)]),
    ...wait.details.trim().split("\n").map((line) => paragraph(line, "faint"))), () => find(withoutLine(wait.site))));
  return [paragraph(cards.length ? "Of the whole recording, whatever the filters above." : "Only idle threads waited.", "faint"), ...cards];
}
