// Garbage collection: pauses, heaps and utilization.

const POWERS_OF_TWO = Array.from({ length: 50 }, (_, power) => 2 ** power);
const PERIODS = { startup: "Start-up", running: "Running", shutdown: "Shutdown" };

const adviceOf = (gc) => (gc?.advice ?? []).map((advice) => ({ ...advice, isCode: true }));

function pauseChart({ start_us, pause_us, major, left_out }) {
  const points = start_us
    .map((start, index) => ({ start_us: start, wall_us: pause_us[index], cause: major[index] ? "major" : "minor" }))
    .sort((a, b) => b.wall_us - a.wall_us);
  const describe = (point) => [el("strong", duration(point.wall_us)), ` ${point.cause}, at ${moment(point.start_us)}`];
  return card(
    null,
    el("div.controls", el("h2", "Pauses over time"), el("span", swatch("minor")), el("span", swatch("major"))),
    scatter("Each pause of the collector over time.", points, { describe, height: 220 }),
    faint(
      "Drag across to zoom in, and double-click to zoom out.",
      left_out > 0 && ` ${count(left_out)} pauses that lie under longer ones are not drawn.`,
    ),
  );
}

function gcView({ gc, gc_charts: { pauses, heaps } }) {
  const utilization = { xs: gc.utilization.map((row) => row.window_us), ys: gc.utilization.map((row) => row.utilization) };
  const spread = (title, key) => timeColumn(title, (row) => row.pause_us[key]);
  const trigger = (row) => [row.reason, row.site && site(row.site)].filter(Boolean).join(" in ") || null;
  const victims = ({ hit, hit_count }) =>
    hit_count ? hit[0].name + (hit_count > 1 ? ` and ${count(hit_count - 1)} more` : "") : null;
  const phases = Object.entries(gc.phases_us);
  return [
    figures(
      ["Minor collections", count(gc.minor)],
      ["Major collections", count(gc.major)],
      ["All pauses", duration(gc.pause_us)],
      gc.longest.length > 0 && ["Longest while running", duration(gc.longest[0].pause_us)],
      gc.running_us > 0 && ["Paused while running", percent(gc.running_pause_us / gc.running_us)],
    ),
    gc.advice.length > 0 && card("Advice", adviceOf(gc).map(finding)),
    pauseChart(pauses),
    el(
      "div.halves",
      card(
        "Heap after each collection",
        heaps.length ? lines("Heap size over time.", heaps, { formatX: moment, formatY: bytes, stepsY: POWERS_OF_TWO }) : faint("This trace has no heap sizes."),
        gc.heaps.length > heaps.length && heaps.length > 0 && faint(`${heaps.length} of ${count(gc.heaps.length)} heaps are drawn.`),
      ),
      utilization.xs.length > 0 &&
        card(
          "Least utilization, by length of window",
          lines("Minimum mutator utilization.", [utilization], { formatX: duration, formatY: (share) => `${+(share * 100).toFixed(1)}%`, logX: true, top: 1 }),
          faint("In the worst stretch of each length, the share of it that the collector left to the program."),
        ),
    ),
    card(
      "By generation",
      table(
        [
          textColumn("Collection", "name"),
          shortColumn("During", (row) => PERIODS[row.period]),
          countColumn("Count", (row) => row.pause_us.count),
          spread("Total", "total"),
          spread("p50", "p50"),
          spread("p99", "p99"),
          spread("Max", "max"),
          gc.collected != null && countColumn("Objects freed", "collected"),
          numberColumn("Survived", "survival", percent),
        ],
        gc.generations,
      ),
    ),
    gc.longest.length > 0 &&
      card(
        "Longest pauses while running",
        table(
          [
            textColumn("Collection", "name"),
            numberColumn("Start", "start_us", moment),
            timeColumn("Pause", "pause_us"),
            gc.collected != null && countColumn("Objects freed", "collected"),
            textColumn("Set off by", trigger),
            textColumn("Held up", victims),
          ],
          gc.longest,
          { sortedBy: "Pause" },
        ),
      ),
    el(
      "div.halves",
      gc.causes.length > 0 &&
        card("What set them off", table([textColumn("Trigger", trigger), countColumn("Count", "count"), timeColumn("Pauses", "pause_us")], gc.causes, { sortedBy: "Pauses" })),
      phases.length > 0 &&
        card(gc.phases_approximate ? "Phases (approximate)" : "Phases", table([textColumn("Phase", 0), timeColumn("Time", 1)], phases, { sortedBy: "Time" })),
    ),
  ];
}
