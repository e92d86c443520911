// The first view of a comparison: the changes that `weft diff` leads with, each a link to its graph. The methods are
// chosen by report/changes.h, over the whole comparison. Their figures are of the selection.

// How many times as much of a series' weight a share stands for each second after as before. It is not finite if that
// is unknown.
function rateRatio(filter, series, before, after) {
  return rateOf(filter, series, after, 1) / rateOf(filter, series, before, 0);
}

function rateOf(filter, series, share, side) {
  if (!series.isAdditive) return NaN;
  const weight = series.unit === "samples" ? series.sampleNs[side] : 1;
  return (share * filter.select(series).totals[side] * weight) / filter.recordedNs(side);
}

const formatRatio = (ratio) => `${ratio < 1 ? "−" : "+"}${formatPercent(Math.abs(ratio - 1))}`;

// Those of a series that are still significant in the selection, the greatest change of rate first.
function changesOf({ profile, filter, view }, series) {
  const selection = filter.select(series);
  if (!series.changes.length || selection.totals.includes(0)) return [];
  const tree = new Tree(profile, series, selection, { ...view, ...NO_FOCUS, threads: false });
  const size = ({ before, after }) =>
    Math.abs(rateOf(filter, series, after, 1) - rateOf(filter, series, before, 0)) || after - before;
  return series.changes
    .map((change) => {
      const { before, after } = tree.matched(tree.top, searchFrames(profile, exactly(change.name)).matches);
      return { ...change, series, before, after };
    })
    .filter(({ before, after }) => Math.abs(after - before) >= series.leastChange && !tree.mayBeChance(before, after))
    .sort((a, b) => size(b) - size(a));
}

function ratePhrase(filter, { series, before, after }) {
  if (!before || !after) return after ? "new" : "gone";
  const ratio = rateRatio(filter, series, before, after);
  return Number.isFinite(ratio) && `${formatRatio(ratio)} a second`;
}

function changeCard({ filter, href }, change) {
  const { series, name, callee, before, after } = change;
  const figures = [`${formatShare(before)} → ${formatShare(after)}`, ratePhrase(filter, change)];
  const card = element(
    "a",
    { className: "finding", href: href({ ...NO_FOCUS, kind: series.name, search: exactly(name), panel: "" }) },
    element("div", { className: "figure" }, element("b", {}, formatChange(after - before)), faint(series.title)),
    element(
      "div",
      {},
      element("h3", {}, wrapping(name)),
      element("p", {}, figures.filter(Boolean).join(", "), callee && faint(`, mostly in ${callee}`)),
    ),
  );
  card.classList.toggle("less", after < before);
  card.dataset.key = `change ${series.name} ${name}`;
  return card;
}

function changeTile(page, series) {
  const [before, after] = page.filter.select(series).totals;
  const ratio = rateRatio(page.filter, series, 1, 1);
  let change = before ? "only before" : "only after";
  if (before && after) change = Number.isFinite(ratio) ? `${formatRatio(ratio)} a second` : formatRatio(after / before);
  else if (before === after) change = "none";
  return tile(page, series, change, `${formatValue(before, series)} → ${formatValue(after, series)}`);
}

function changesView(page) {
  const { data, view } = page;
  const changes = data.series.flatMap((series) => changesOf(page, series));
  const isPart = view.pid || view.thread || view.idle !== Boolean(data.options.idle);
  const none = isPart ? "None of the leading changes is in this selection." : "No share changed significantly.";
  return [
    element(
      "div",
      { className: "tiles" },
      data.series.map((series) => changeTile(page, series)),
    ),
    element("h2", {}, changes.length ? "Significant changes, with what each method calls" : none),
    ...remarks([
      "A change is in points: a method's share of the total after, less its share before.",
      isPart && `These methods lead in the whole comparison.${selectionAdvice(page)}`,
    ]),
    ...changes.map((change) => changeCard(page, change)),
  ];
}
