// Inline caches: the sites that defeat them, and what was optimized and deoptimized.

const MOST_RECEIVERS = 12;
const siteName = (row) => ({ name: row.function_name || "(anonymous)", file: row.script_name, line: row.line_num });
const accessOf = (row) => `${row.type} ${row.key ?? ""}`.trim();

function siteDetail(row) {
  const sampled = Object.entries(row.shares).map(([name, share]) => `${name} ${percent(share)}`);
  const seen = sampled.length ? sampled : row.receivers;
  const others = seen.length > MOST_RECEIVERS ? ` and ${count(seen.length - MOST_RECEIVERS)} more` : "";
  const fact = (name, text) => (text ? el("p", el("strong", `${name}: `), prose(text)) : null);
  return [
    el("h2", `${siteName(row).name}: ${row.state} ${accessOf(row)}`),
    faint(place(row.script_name, row.line_num)),
    fact("Reason", row.reason),
    fact("Fix", row.fix),
    fact("Estimate", row.estimated_executions && `${threeDigits(row.estimated_executions)} runs, ${percent(row.slow_share)} of them slow`),
    fact(row.pid == null ? "Classes" : "Maps", seen.slice(0, MOST_RECEIVERS).join(", ") + others),
    fact("History", row.history.join(" → ")),
    fact("Left out by default", row.hidden),
  ];
}

function siteListing(sites) {
  const notable = sites.filter((row) => !row.hidden);
  const detail = el("div.card", { id: "site-detail", "aria-live": "polite" }, faint("No site is worth a look."));
  const list = table(
    [
      textColumn("Function", "function_name", (_, row) => functionName(siteName(row))),
      textColumn("Access", accessOf),
      shortColumn("State", "state"),
      sites.some((row) => row.estimated_cost_us) && timeColumn("Estimated cost", (row) => row.estimated_cost_us || null),
      countColumn("Transitions", "records"),
    ],
    notable,
    { open, searchText: (row) => [row.function_name, row.script_name, accessOf(row), row.state, ...row.receivers].join(" ") },
  );
  const everything = el("input", { type: "checkbox", onchange: () => list.showRows(everything.checked ? sites : notable) });

  function open(row) {
    list.highlight(row);
    fill(detail, siteDetail(row));
  }

  if (notable.length) open(notable[0]);
  const reasons = [...new Set(sites.map((row) => row.hidden).filter(Boolean))].join(", ");
  const choice = reasons && el("p", el("label", everything, ` Include ${count(sites.length - notable.length)} more sites (${reasons})`));
  return el("div.with-detail", card(null, choice, list), detail);
}

function icView({ ic }) {
  const eventColumns = [textColumn("Event", "name"), countColumn("Count", "count")];
  const isTimed = ic.optimizations.some((row) => row.wall_us != null);
  return [
    ic.explanation
      ? card(null, faint(prose(ic.explanation)))
      : [
          figures(["Transitions", count(ic.records)], ["Sites to look at", count(ic.sites.filter((row) => !row.hidden).length)]),
          siteListing(ic.sites),
        ],
    ic.optimizations.length > 0 &&
      card("Optimization events", table([...eventColumns, shortColumn("Kind", "kind"), isTimed && timeColumn("Time", "wall_us")], ic.optimizations)),
    ic.deoptimizations.length > 0 &&
      card("Deoptimizations, your own code's first", table([textColumn("Where", (row) => site(row.site)), textColumn("Reason", "reason"), ...eventColumns], ic.deoptimizations)),
  ];
}
