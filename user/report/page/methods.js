// The table of methods. Like each panel, it is a function that gets the page and returns the elements to show.

const MOST_ROWS = 200;

// The first of `rows` in an order, without sorting them all.
function firstRows(rows, compare) {
  let kept = [];
  let last = null;
  for (const row of rows) {
    if (last !== null && compare(row, last) >= 0) continue;
    if (kept.push(row) < 4 * MOST_ROWS) continue;
    kept = kept.sort(compare).slice(0, MOST_ROWS);
    last = kept.at(-1);
  }
  return kept.sort(compare).slice(0, MOST_ROWS);
}

// A column has a title, the cell of a label, and the order in which the largest comes first.
function shareColumns({ tree }) {
  const [{ self, total }] = tree.methods;
  const column = (title, values, others) => ({
    title,
    cell: (label) => formatShare(values[label] / tree.zoomed.value),
    compare: (a, b) => values[b] - values[a] || others[b] - others[a],
  });
  return { self: column("Self", self, total), total: column("Total", total, self) };
}

// What grew and what shrank come alike by size, and whatever may be chance comes after both.
function changeColumns({ tree, view, filter, series }) {
  const sides = tree.methods.map((sums) => (view.self ? sums.self : sums.total));
  const [before, after] = sides;
  const isChance = (label) => tree.mayBeChance(before[label], after[label]);
  const size = (label) => Math.abs(after[label] - before[label]);
  const ownSize = (label) => Math.abs(tree.methods[1].self[label] - tree.methods[0].self[label]);
  const side = (title, i) => ({
    title,
    compare: (a, b) => sides[i][b] - sides[i][a],
    cell: (label) => [
      formatShare(sides[i][label]),
      element("small", {}, formatRate(sides[i][label] * tree.selection.totals[i], filter.recordedNs(i), series, i)),
    ],
  });
  const change = {
    title: "Change",
    compare: (a, b) => isChance(a) - isChance(b) || Math.round(1e9 * (size(b) - size(a))) || ownSize(b) - ownSize(a),
    cell: (label) =>
      element(
        "span",
        { className: isChance(label) ? "faint" : after[label] > before[label] ? "grew" : "shrank" },
        formatChange(after[label] - before[label]),
      ),
    remark: (label) => {
      if (size(label) < 0.0005) return "";
      if (isChance(label)) return "may be chance";
      if (!before[label]) return "new";
      return after[label] ? "" : "gone";
    },
  };
  return { change, before: side("Before", 0), after: side("After", 1) };
}

function methodsCaption({ tree, view, profile, go }) {
  if (!profile.isDiff) return view.zoom.length > 0 && paragraph(`Shares of ${tree.text(tree.zoomed)}.`, "faint");
  const choice = (self, text) =>
    button(`self ${self}`, { ariaPressed: String(view.self === self), onclick: () => go({ self }) }, text);
  const isUnknown = tree.selection.sizes.includes(0) && !tree.selection.totals.includes(0);
  return element(
    "p",
    { className: "choices" },
    choice(false, "With what it calls"),
    choice(true, "By itself"),
    faint(
      isUnknown
        ? "The input does not count its samples, so any change may be chance."
        : "In points of each side's total",
    ),
  );
}

function methodsPanel(page) {
  const { tree, view, matches, go } = page;
  const { texts, shades, ofFrame } = tree.labels;
  const isDiff = page.profile.isDiff;
  const columns = isDiff ? changeColumns(page) : shareColumns(page);
  columns.name = {
    title: page.series.isByCallSite ? "Call site" : "Method",
    compare: (a, b) => (texts[a] < texts[b] ? -1 : 1),
  };
  const isTurned = view.sort.startsWith("-");
  const order = Object.keys(columns).find((key) => key === view.sort.slice(+isTurned)) ?? Object.keys(columns)[0];

  // A search for one row leaves the others in the table.
  const wanted = matches && !isExact(view.search) && new Set(ofFrame.filter((_, frame) => matches[frame]));
  const labels = [];
  const sums = tree.methods.map((side) => (isDiff && view.self ? side.self : side.total));
  for (let label = 0; label < texts.length; label++)
    if ((sums[0][label] || sums.at(-1)[label]) && (!wanted || wanted.has(label))) labels.push(label);

  const head = Object.entries(columns).map(([key, { title }]) => {
    const cell = element(
      "th",
      {},
      button(
        `sort ${key}`,
        { id: `sort-${key}`, onclick: () => go({ sort: key === order && !isTurned ? `-${key}` : key }) },
        title,
      ),
    );
    if (key === order) cell.ariaSort = isTurned === (key === "name") ? "descending" : "ascending";
    return cell;
  });
  // As in the text, what only calls others is left out of a table by self time, unless it is searched for.
  const listed = order === "self" && !wanted ? labels.filter((label) => tree.methods[0].self[label]) : labels;
  const body = firstRows(listed, (a, b) => (isTurned ? -1 : 1) * columns[order].compare(a, b)).map((label) => {
    const name = texts[label];
    const short = shortName(name, shades[label]);
    const isSelected = view.search === exactly(name);
    const cells = Object.values(columns)
      .slice(0, -1)
      .map(({ cell }) => element("td", {}, cell(label)));
    const named = element(
      "td",
      {},
      swatch(`var(--shade${shades[label] <= LAST_JAVA_SHADE ? 0 : shades[label]})`),
      isDiff ? wrapping(short, /(?=\.)/) : short,
      short !== name && faint(` ${name.slice(0, -short.length - 1)}`),
      isDiff && element("small", {}, columns.change.remark(label)),
    );
    return selectable(element("tr", { title: name }, cells, named), `method ${label}`, isSelected, () =>
      go({ search: isSelected ? "" : exactly(name) }),
    );
  });
  const more = labels.length - body.length;
  const isAllChance =
    isDiff && labels.length > 0 && labels.every((label) => tree.mayBeChance(sums[0][label], sums[1][label]));
  return [
    methodsCaption(page),
    isAllChance && paragraph("No change here is greater than chance could explain."),
    element(
      "table",
      { className: isDiff ? "changes" : "" },
      element("thead", {}, element("tr", {}, head)),
      element("tbody", {}, body),
    ),
    moreLine(more, "; search, or sort by another column"),
  ];
}
