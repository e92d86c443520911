// The first view: the findings of report/diagnosis.h, each a link to what shows more, and the total of each kind.

function findingLink({ profile, address, view }, finding) {
  const { data } = profile;
  const series = profile.series(finding.kind);
  const pid = data.processes.length > 1 && finding.process >= 0 ? String(data.processes[finding.process].pid) : "";
  const changes = {
    kind: series?.name ?? FINDINGS,
    pid,
    thread: finding.threads ?? "",
    search: (series && finding.search) || "",
    panel: finding.panel ?? "",
  };
  return address.format({ ...address.first, lanes: view.lanes, ...changes });
}

function findingCard(page, finding, i) {
  const card = element(
    "a",
    { className: "finding", href: findingLink(page, finding) },
    element("div", { className: "figure" }, element("b", {}, finding.figure), faint(finding.title)),
    element(
      "div",
      {},
      element("h3", {}, finding.sentence),
      finding.detail && paragraph(finding.detail),
      element(
        "div",
        { className: "where" },
        finding.frame && fact("At", element("code", {}, finding.frame)),
        page.profile.whereIs(finding.process),
      ),
    ),
  );
  card.dataset.key = `finding ${i}`;
  return card;
}

function tile({ href }, series, figure, detail) {
  return element(
    "a",
    { className: "tile", title: series.title, href: href({ kind: series.name, panel: "" }) },
    faint(series.title),
    element("b", {}, figure),
    faint(detail || "\u00a0"),
  );
}

function totalTile(page, series) {
  const [total] = page.filter.select(series).totals;
  return tile(page, series, formatValue(total, series), formatRate(total, page.filter.recordedNs(), series));
}

const selectionAdvice = ({ profile, view, filter }) =>
  commandOf(profile, view, filter) && " The command below judges this selection.";

function concernsSelection({ data, filter, view }, { threads, process }) {
  if (!filter.hasProcess(process)) return false;
  if (!view.thread || !threads) return true;
  const isNamed = namePattern(threads);
  return data.owners.some(
    (owner, i) => filter.owners[i] && isNamed(owner.name) && (process < 0 || owner.process === process),
  );
}

function findingsView(page) {
  const { profile, data, filter } = page;
  const findings = data.findings.filter((finding) => concernsSelection(page, finding));
  const hidden = data.findings.length - findings.length;
  const isPart = filter.hasRange || filter.splitsProcesses;
  return [
    !findings.length && element("h2", {}, data.summary ?? "No finding concerns this selection."),
    ...findings.map((finding, i) => findingCard(page, finding, i)),
    ...remarks([
      hidden > 0 && `The filters hide ${counted(hidden, "finding")}.`,
      isPart && `Findings are judged over the whole recording.${selectionAdvice(page)}`,
      data.unknown,
    ]),
    element(
      "div",
      { className: "tiles" },
      data.series.map((series) => totalTile(page, series)),
    ),
    ...remarks([
      data.series.some((series) => filter.select(series).idle) && "These totals are without idle threads.",
      ...omissionLines(profile, filter, null),
    ]),
  ];
}
