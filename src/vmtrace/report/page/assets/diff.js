// What changed between two traces, or two sets of runs.

const CHANGE_TITLES = { group: "Groups", counter: "Counters", function: "Functions", route: "Routes (mean per event)" };
const signed = (format) => (value) => (value > 0 ? "+" : "") + format(value);
const growth = (row) => (row.change_percent == null ? "new" : signed(percent)(row.change_percent / 100));

/** Red or green, unless the change is known to be noise. */
const tinted = (row, text) =>
  el(row.significant === false || !row.change_us ? "span.faint" : row.change_us > 0 ? "span.worse" : "span.better", text);

function changeTable(rows, hasNoise) {
  const counts = (_, { before_count, after_count }) =>
    before_count === after_count ? count(after_count) : `${count(before_count)} → ${count(after_count)}`;
  const verdict = (significant) => (significant == null ? "unknown" : significant ? el("strong", "yes") : "no");
  const columns = [
    rows[0].kind === "group" ? textColumn("Name", "name", (name) => swatch(name)) : functionColumn("Name"),
    timeColumn("Before", "before_us"),
    timeColumn("After", "after_us"),
    numberColumn("Change", "change_us", (us, row) => tinted(row, signed(duration)(us))),
    hasNoise && numberColumn("95% interval", (row) => row.interval_us && row.interval_us[1] - row.change_us, dashed((us) => `± ${duration(us)}`)),
    numberColumn("Percent", (row) => row.change_percent ?? Infinity, (_, row) => tinted(row, growth(row))),
    numberColumn("Count", (row) => row.after_count - row.before_count, counts),
    hasNoise && shortColumn("Significant", "significant", verdict),
  ];
  return table(columns, rows, { searchText: rows.length > 10 && ((row) => `${row.name} ${row.file ?? ""}`) });
}

function diffView({ diff, diff_caveats }) {
  const hasNoise = diff.noise_from != null;
  const tables = el("section");
  const period = el("select", { "aria-label": "Part of the run", onchange: draw }, el("option", "After start-up"), el("option", "Start-up"));

  function draw() {
    const changes = diff.changes.filter((row) => row.startup === (period.selectedIndex === 1));
    fill(
      tables,
      Object.entries(CHANGE_TITLES).map(([kind, title]) => {
        const rows = changes.filter((row) => row.kind === kind);
        return rows.length > 0 && card(title, changeTable(rows, hasNoise));
      }),
    );
  }

  draw();
  return [
    figures(
      ...diff.totals.map((row) => [
        `${row.startup ? "Start-up" : "Running time"}${row.significant === false ? " (within the noise)" : ""}`,
        tinted(row, growth(row)),
        `${duration(row.before_us)} → ${duration(row.after_us)}`,
      ]),
      ["Runs", `${diff.before.length} before, ${diff.after.length} after`],
      ["Significant changes", hasNoise ? count(diff.changes.filter((row) => row.significant).length) : "unknown"],
    ),
    caveats(diff_caveats),
    diff.changes.some((row) => row.startup) && el("div.controls", period),
    tables,
    faint("The other views show the later trace."),
  ];
}
