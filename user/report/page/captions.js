// The words around the graph: the notices above it, the status line below it, and the tip of a frame.

// What the reader must know before trusting the view.
function noticesOf({ profile, filter, series, view, data }) {
  const slot = Math.max(series.samples.slot, series.waits?.slot ?? 0);
  const tooMany = "This kind has too many events for the page to keep each one's";
  const lines = [];
  if (data.filters.length)
    lines.push(`This page has only what passed its filters: ${data.filters.flat().map(quoteForShell).join(" ")}`);
  // The findings list these below themselves.
  if (view.kind !== FINDINGS) lines.push(...omissionLines(profile, filter, series));
  if (slot && filter.hasRange) lines.push(`${tooMany} time, so the range is exact only to ${formatTime(slot)}.`);
  if (slot && (view.trace || (view.endpoint && !data.endpointsAreLabels)))
    lines.push(`${tooMany} request, so some may be missing here.`);
  if (view.trace && !filter.requests.size)
    lines.push("The page has only the traces of the slowest requests. The command below shows this one.");
  return lines;
}

function whyEmpty({ tree, series, view }) {
  const { totals, idle } = tree.selection;
  if (tree.root.value) return "The zoomed frame has no events in this selection.";
  if (idle && !sumOf(totals)) return "The threads of this selection were idle. Tick Idle to see where they waited.";
  return `${series.title}: nothing passes the filters${view.card ? " and belongs to the chosen card" : ""}.`;
}

// A node's share of `whole` and its value, or in a comparison its two shares.
function amountOf(tree, node, whole = tree.root) {
  if (!tree.profile.isDiff)
    return `${formatShare(node.value / (whole.value || 1))}, ${formatValue(node.value, tree.series)}`;
  const change = node.after - node.before;
  const remark = Math.abs(change) >= 0.0005 && tree.mayBeChance(node.before, node.after) ? ", may be chance" : "";
  return `${formatShare(node.before)} → ${formatShare(node.after)} (${formatChange(change)}${remark})`;
}

// In a comparison, the value behind a share of one side, and its rate.
function sideAmount({ tree, series, filter }, share, side) {
  const value = share * tree.selection.totals[side];
  const rate = formatRate(value, filter.recordedNs(side), series, side);
  return `${formatValue(series.decimals ? value : Math.round(value), series)}${rate && ` (${rate})`}`;
}

function rangePhrase({ series, view, filter, data }) {
  if (!filter.hasRange) return "";
  const range = formatRange(view.from ?? data.start, view.to ?? data.end);
  if (!series.sites) return ` from ${range}`;
  return view.allocated ? ` allocated from ${range}` : ` alive at ${range.split(" to ")[1]}`;
}

function summaryOf(page) {
  const { tree, series, view, profile } = page;
  if (!tree) return "";
  if (view.zoom.length && tree.zoomed.value)
    return `Zoomed into ${tree.text(tree.zoomed)}: ${amountOf(tree, tree.zoomed)}`;
  if (profile.isDiff) {
    const remark = tree.selection.totals.includes(0)
      ? "there is nothing to compare"
      : "widths are the mean of both shares";
    return `${sideAmount(page, 1, 0)} before, ${sideAmount(page, 1, 1)} after; ${remark}`;
  }
  const idle = tree.selection.idle ? ", without idle threads" : "";
  return formatValue(tree.root.value, series) + rangePhrase(page) + idle;
}

// The commonest values of a property among a node's frames, with their shares unless there is only one.
function mixOf(tree, node, property) {
  return tree
    .split(node, property)
    .filter(([text]) => text)
    .slice(0, 4)
    .map(([text, value]) => (value < node.value * 0.995 ? `${text} ${formatPercent(value / node.value)}` : text))
    .join(" · ");
}

function tipOf(page, node) {
  const { tree, profile } = page;
  const shades = mixOf(tree, node, (frame) => SHADES[profile.shade(frame)]);
  const libraries = mixOf(tree, node, (frame) => profile.library(frame));
  const lines = mixOf(tree, node, (frame) => profile.line(frame));
  const details = [
    profile.isDiff && `${sideAmount(page, node.before, 0)} → ${sideAmount(page, node.after, 1)}`,
    libraries ? `${shades} in ${libraries}` : shades,
    lines && `line ${lines}`,
  ];
  return [
    element("b", {}, tree.text(node)),
    paragraph(amountOf(tree, node)),
    ...details.filter(Boolean).map((text) => paragraph(text, "faint")),
  ];
}
