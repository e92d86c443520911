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
      finding.frame && element("p", {}, element("code", {}, finding.frame)),
      page.profile.whereIs(finding.process),
    ),
  );
  card.dataset.key = `finding ${i}`;
  return card;
}

function totalTile({ filter, href }, series) {
  const [total] = filter.select(series).totals;
  return element(
    "a",
    { className: "tile", title: series.title, href: href({ kind: series.name, panel: "" }) },
    faint(series.title),
    element("b", {}, formatValue(total, series)),
    faint(formatRate(total, filter.recordedNs(), series) || " "),
  );
}

function findingsView(page) {
  const {
    profile: { data },
    filter,
    view,
  } = page;
  const concernsThreads = ({ threads, process }) => {
    const isNamed = namePattern(threads ?? "*");
    return (
      !view.thread ||
      !threads ||
      data.owners.some(
        (owner, i) => filter.owners[i] && isNamed(owner.name) && (process < 0 || owner.process === process),
      )
    );
  };
  const findings = data.findings.filter((finding) => filter.hasProcess(finding.process) && concernsThreads(finding));
  const hidden = data.findings.length - findings.length;
  const isPart = filter.hasRange || filter.splitsProcesses;
  const advice = commandOf(page.profile, view, filter) && " The command below judges this selection.";
  const notes = [
    hidden > 0 && `The filters hide ${counted(hidden, "finding")}.`,
    isPart && `Findings are judged over the whole recording.${advice}`,
    data.unknown,
  ];
  return [
    !findings.length && element("h2", {}, data.summary ?? "No finding concerns this selection."),
    ...findings.map((finding, i) => findingCard(page, finding, i)),
    ...remarks(notes),
    element(
      "div",
      { className: "tiles" },
      data.series.map((series) => totalTile(page, series)),
    ),
    ...remarks(omissionLines(page.profile, filter, null)),
  ];
}
