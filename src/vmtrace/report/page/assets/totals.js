// The overview, and the two tables behind it: counters and functions.

const isRunning = (row) => row.group !== "Wait";
const functionName = (row) => [row.name, row.file && el("span.faint", ` ${place(row.file, row.line)}`)];
const functionColumn = (title) => textColumn(title, "name", (_, row) => functionName(row));
const shareColumn = ({ running_us }) =>
  numberColumn("Share", (row) => (isRunning(row) ? row.self_us / running_us : null), percent);

const apartColumns = (rows) =>
  Object.entries({ startup_self_us: "Plus start-up", background_self_us: "Plus background" })
    .filter(([key]) => rows.some((row) => row[key]))
    .map(([key, title]) => timeColumn(title, (row) => row[key] || null));

function overviewView({ totals, events, gc, events_title }) {
  const allGroups = totals.groups.filter((row) => row.self_us > 0);
  const groups = allGroups.filter(isRunning);
  const findings = [...totals.findings, ...adviceOf(gc)].sort((a, b) => b.cost_us - a.cost_us);
  const slowest = events?.all.slice(0, 5) ?? [];
  return [
    figures(
      totals.running_us > 0 && ["Running time", duration(totals.running_us)],
      totals.startup_us > 0 && ["Plus start-up", duration(totals.startup_us)],
      totals.background_us > 0 && ["Plus background work", duration(totals.background_us)],
      events && [events_title, count(events.count)],
      events && ["Slowest", duration(slowest[0].wall_us)],
      gc && ["GC pauses", duration(gc.pause_us), gc.running_pause_us < gc.pause_us && `${duration(gc.running_pause_us)} without start-up and shutdown`],
    ),
    el(
      "div.halves",
      el(
        "section",
        groups.length > 0 &&
          card(
            "Where the time went",
            stack(groups.map((row) => [row.name, row.self_us])),
            table(
              [textColumn("Group", "name", (name) => swatch(name)), timeColumn("Self time", "self_us"), shareColumn(totals), countColumn("Count", "count")],
              allGroups,
            ),
            groups.length < allGroups.length && faint("Waiting is not running time, so it has no share."),
          ),
        totals.functions.length > 0 &&
          card(
            "Largest functions",
            table([functionColumn("Function"), timeColumn("Self time", "self_us"), countColumn("Calls", "calls")], totals.functions.slice(0, 8)),
          ),
        totals.processes.length > 1 &&
          card(
            "Processes",
            table(
              [textColumn("Name", "name"), numberColumn("pid", "pid"), countColumn("Events", "events"), timeColumn("Running time", "self_us")],
              totals.processes,
            ),
          ),
      ),
      el(
        "section",
        card("Findings", findings.length ? findings.map(finding) : faint("None of the known ways to waste time stands out.")),
        slowest.length > 0 &&
          card(
            `Slowest ${events_title.toLowerCase()}`,
            slowest.map((event) =>
              el(
                "div.finding",
                { style: { borderColor: colourOf(event.cause) } },
                el("p", el("strong", duration(event.wall_us)), " · ", event.name),
                faint(event.detail?.explanation),
              ),
            ),
          ),
      ),
    ),
  ];
}

function countersView({ totals }) {
  const columns = [
    textColumn("Counter", "name"),
    shortColumn("Group", "group", (group) => swatch(group)),
    timeColumn("Self time", "self_us"),
    shareColumn(totals),
    countColumn("Count", "count"),
    timeColumn("Mean", (row) => (row.count ? row.self_us / row.count : null)),
    ...apartColumns(totals.counters),
  ];
  const searchText = (row) => `${row.name} ${row.group}`;
  return card(null, table(columns, totals.counters, { sortedBy: "Self time", searchText }));
}

/** Another tool's trace, such as Node's, which may have slices and no counters. */
function slicesView({ totals: { timeline } }) {
  const figureColumns = [timeColumn("Self time", "self_us"), countColumn("Count", "count")];
  const background = timeline.groups.some((row) => row.background_self_us > 0) ? [timeColumn("In background", "background_self_us")] : [];
  const threadColumns = [textColumn("Thread", "name"), textColumn("Process", "pid"), timeColumn("Time", "self_us")];
  const sampleColumns = [textColumn("Function", "name"), countColumn("On top", "own"), countColumn("On the stack", "total")];
  const samples = timeline.samples.map(({ site: [name, file, line], ...row }) => ({ ...row, name: file ? `${name} (${file}:${line})` : name }));
  const named = [textColumn("Slice", "name"), textColumn("Group", "group")];
  const total = timeColumn("Total time", "total_us");
  const searchText = (row) => `${row.name} ${row.group}`;
  const listing = (title, columns, rows, options) => rows.length > 0 && card(title, table(columns, rows, options));
  return [
    el(
      "div.halves",
      listing("Groups", [textColumn("Group", "name"), ...figureColumns, ...background], timeline.groups),
      listing("Compiler phases", [textColumn("Phase", "name"), ...figureColumns, ...background], timeline.phases),
    ),
    listing("Slices", [...named, ...figureColumns, ...background, total], timeline.slices, { sortedBy: "Self time", searchText }),
    listing("Async slices", [...named, total, figureColumns[1]], timeline.async_slices, { searchText }),
    listing("Processes and threads", threadColumns, timeline.threads.map((row) => ({ ...row, pid: String(row.pid) }))),
    listing("Samples of the profiler", sampleColumns, samples),
  ];
}

function functionsView({ totals: { functions }, calls }) {
  const detail = el("div.card", { id: "function-detail", "aria-live": "polite" });
  const list = table(
    [
      functionColumn("Function"),
      timeColumn("Self time", "self_us"),
      ...apartColumns(functions),
      timeColumn("Total time", "total_us"),
      countColumn("Calls", "calls"),
    ],
    functions,
    { sortedBy: "Self time", open, searchText: (row) => `${row.name} ${place(row.file, row.line)}` },
  );

  // A call is [caller, callee, count, total time], and its first two are places in `functions`.
  function neighbours(title, row, near, far) {
    const rows = calls
      .filter((call) => functions[call[near]] === row)
      .map((call) => ({ ...functions[call[far]], target: functions[call[far]], count: call[2], total_us: call[3] }));
    function follow({ target }) {
      open(target);
      detail.firstChild.focus();
    }
    const columns = [functionColumn(title), timeColumn("Total time", "total_us"), countColumn("Entries", "count")];
    return table(columns, rows, { sortedBy: "Total time", open: follow, empty: "None was recorded." });
  }

  function open(row) {
    list.highlight(row);
    const resumes = row.count - row.calls;
    fill(
      detail,
      el("h2", { tabIndex: -1 }, row.name),
      faint(place(row.file, row.line) || "Native"),
      el("p", `Over the whole run, ${duration(row.self_us + row.startup_self_us)} of its own and ${duration(row.total_us)} in all, from ${count(row.calls)} call${row.calls === 1 ? "" : "s"}`, resumes > 0 && ` and ${count(resumes)} resumes`, "."),
      neighbours("Called by", row, 1, 0),
      neighbours("Calls", row, 0, 1),
    );
  }

  open(functions[0]);
  return el("div.with-detail", card(null, list), detail);
}
