// The panel's plots of resident memory: one for each JVM, with its parts stacked, and the cgroup's use and limit.
// A history has a point for each moment: the time, the cgroup's use and limit, and then the parts.

const PART_SHADES = [0, 2, 5, 9, 7, 6, 4, 8];
const FIRST_PART = 3;

function memoryPlot(points) {
  const [start] = points[0];
  const [end, , limit] = points.at(-1);
  const below = (point, part) => point.slice(FIRST_PART, FIRST_PART + part).reduce((sum, bytes) => sum + bytes, 0);
  const peak = Math.max(...points.map((point) => below(point, PART_SHADES.length)));
  // A cgroup that is far larger than the process would flatten the parts.
  const showsCgroup = limit > 0 && limit <= 4 * peak;
  const most = Math.max(peak, showsCgroup ? limit : 0);
  const line = (bytesAt) =>
    points
      .map((point) => `${(100 * (point[0] - start)) / (end - start)},${100 - (98 * bytesAt(point)) / most}`)
      .join(" ");
  const plot = svgShape("svg", {
    viewBox: "0 0 100 100",
    preserveAspectRatio: "none",
    role: "img",
    class: "stacked",
    "aria-label": "Resident memory over time",
  });
  for (let part = PART_SHADES.length; part > 0; part--) {
    const area = svgShape("polygon", { points: `0,100 ${line((point) => below(point, part))} 100,100` });
    area.style.fill = `var(--shade${PART_SHADES[part - 1]})`;
    plot.append(area);
  }
  if (showsCgroup)
    plot.append(
      svgShape("polyline", { points: line((point) => point[1]) }),
      svgShape("polyline", { class: "limit", points: line(() => limit) }),
    );
  return [
    plot,
    plotAxis(start, end, `peak ${formatSize(peak)}${showsCgroup ? "; lines: cgroup's use and limit" : ""}`),
  ];
}

function memoryPanel({ profile: { data }, filter }) {
  const cards = data.memory
    .filter(({ process }) => filter.hasProcess(process))
    .map(({ process, verdict, points: all }) => {
      const points = all.filter(([ns]) => filter.overlaps(ns, ns));
      const card = element("article", {}, element("h3", {}, data.processes[process].name));
      if (!points.length)
        return element("article", {}, card.firstChild, paragraph("It was not measured in the range.", "faint"));
      const last = points.at(-1);
      const [, used, limit] = last;
      card.append(
        ...linesOf(verdict).map((line) => (filter.hasRange ? fact("In the whole recording:", line) : paragraph(line))),
      );
      if (last[0] > points[0][0]) card.append(...memoryPlot(points));
      const legend = data.memoryParts.map(
        (name, part) =>
          last[FIRST_PART + part] &&
          element(
            "p",
            {},
            swatch(`var(--shade${PART_SHADES[part]})`),
            `${formatSize(last[FIRST_PART + part])} ${name}`,
          ),
      );
      card.append(...legend.filter(Boolean).reverse());
      if (used)
        card.append(
          fact("Its cgroup uses", `${formatSize(used)}${limit ? ` of ${formatSize(limit)}` : ", with no limit"}`),
        );
      return card;
    });
  return cards.length ? cards : [paragraph("The memory of the chosen processes was not measured.", "faint")];
}
