// Top-level events: latency over time, the list, and one event's breakdown.

/** The columns that travel in the file, as one object for each event, slowest first. */
function unpackEvents({ names, causes, columns, details }) {
  let start_us = 0;
  const events = columns.name.map((name, index) => {
    start_us += columns.start_step_us[index];
    return {
      index,
      name: names[name],
      start_us,
      wall_us: columns.wall_us[index],
      cause: causes[columns.causes[index]][0],
      request_id: columns.request_id[index],
      status: columns.status[index],
      detail: details[index],
    };
  });
  return events.sort((a, b) => b.wall_us - a.wall_us);
}

function eventDetail(event, { causes, columns }) {
  const times = columns.breakdown_us[event.index];
  const parts = causes[columns.causes[event.index]].map((cause, rank) => [cause, times[rank]]);
  const { explanation, bounds = [], handler, args, pid } = event.detail ?? {};
  const facts = [
    `started at ${moment(event.start_us)}`,
    event.status != null && `status ${event.status}`,
    event.request_id && `request ${event.request_id}`,
    handler && `handler ${site(handler)}`,
    pid != null && `process ${pid}`,
    ...Object.entries(args ?? {}).map(([key, value]) => `${key}=${JSON.stringify(value)}`),
  ];
  return [
    el("h2", `${event.name} took ${duration(event.wall_us)}`),
    explanation && el("p", explanation),
    stack(parts),
    table(
      [
        textColumn("Cause", 0, (cause) => swatch(cause)),
        numberColumn("Time", 1, (us, [cause]) => (bounds.includes(cause) ? "up to " : "") + duration(us)),
        numberColumn("Share", ([, us]) => us / event.wall_us, percent),
      ],
      parts,
    ),
    faint(facts.filter(Boolean).join(" · ")),
  ];
}

function routeTable(routes, open) {
  const longest = extent(routes.map((route) => sum(Object.values(route.tail_breakdown_us))))[1];
  const bar = (breakdown) => stack(Object.entries(breakdown), longest);
  return table(
    [
      textColumn("Name", "name"),
      countColumn("Count", "count"),
      timeColumn("Total", "total_us"),
      timeColumn("p50", "p50_us"),
      timeColumn("p95", "p95_us"),
      timeColumn("p99", "p99_us"),
      timeColumn("Max", "max_us"),
      shortColumn("Typical", "p50_us", (_, route) => bar(route.median_breakdown_us)),
      shortColumn("Slowest 5%", "p95_us", (_, route) => bar(route.tail_breakdown_us)),
      shortColumn("The tail is from", "tail_cause", dashed((cause) => swatch(cause))),
    ],
    routes,
    { sortedBy: "p99", open },
  );
}

function eventsView({ events: packed }) {
  const events = packed.all;
  const hiddenCauses = new Set();
  let span = null;
  let routeName = null;
  const detail = el("div.card", { id: "event-detail", "aria-live": "polite" });
  const search = searchBox("Name or request id", () => refresh());
  const reset = el("button.action", { hidden: true, onclick: showAll }, "Show all");
  const tally = el("span.faint");
  const plot = scatter("Duration of each event over time. The list below has the same events.", events, {
    describe: (event) => [el("strong", duration(event.wall_us)), ` ${event.name} `, swatch(event.cause)],
    open,
    onZoom(range) {
      if (range === span) return;
      span = range;
      refresh();
    },
  });
  const list = table(
    [
      textColumn("Name", "name"),
      numberColumn("Start", "start_us", moment),
      timeColumn("Duration", "wall_us"),
      shortColumn("Cause", "cause", (cause) => swatch(cause)),
      events.some((event) => event.status != null) && shortColumn("Status", "status"),
    ],
    events,
    { sortedBy: "Duration", open },
  );

  const counts = new Map();
  for (const { cause } of events) counts.set(cause, (counts.get(cause) ?? 0) + 1);
  const toggles = [...counts].slice(0, 30).map(([cause, number]) => {
    const toggle = el("button", { "aria-pressed": true }, swatch(cause), el("span.faint", ` ${count(number)}`));
    toggle.onclick = () => {
      if (!hiddenCauses.delete(cause)) hiddenCauses.add(cause);
      toggle.ariaPressed = !hiddenCauses.has(cause);
      refresh();
    };
    return toggle;
  });

  function open(event) {
    fill(detail, eventDetail(event, packed));
    plot.highlight(event);
    list.highlight(event);
  }

  function refresh() {
    const wanted = search.value.toLowerCase();
    const matches = events.filter(
      ({ name, request_id, cause, start_us }) =>
        !hiddenCauses.has(cause) &&
        (routeName === null || name === routeName) &&
        (!span || (start_us >= span[0] && start_us <= span[1])) &&
        (!wanted || `${name} ${request_id ?? ""}`.toLowerCase().includes(wanted)),
    );
    plot.showPoints(matches);
    list.showRows(matches);
    reset.hidden = matches.length === events.length && !span && routeName === null;
    fill(tally, !reset.hidden && `${count(matches.length)} of ${count(events.length)}`, routeName && `, named ${routeName}`);
    if (matches.length) open(matches[0]);
  }

  function showAll() {
    [span, routeName, search.value] = [null, null, ""];
    hiddenCauses.clear();
    for (const toggle of toggles) toggle.ariaPressed = true;
    plot.zoomOut();
    refresh();
    search.focus();
  }

  function showRoute(route) {
    routeName = route.name;
    refresh();
    reset.focus();
  }

  open(events[0]);
  return [
    card(
      null,
      el("div.controls", el("h2", "Duration over time, by largest cause"), search, reset, tally),
      el("div.legend", toggles),
      plot,
      faint("Click a point to open it. Drag across to zoom in. ", packed.notes.join(" ")),
    ),
    el("div.with-detail", card(null, list), detail),
    card("By name", routeTable(packed.routes, showRoute)),
  ];
}
