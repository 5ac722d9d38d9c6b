// What the views are made of. Text from a trace only ever becomes a text node.

const CONTROLS = /[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g;
const plain = (text) =>
  String(text).replace(CONTROLS, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);

/** `tag` may end in classes, as in "td.number". An optional first child that is a plain object holds properties. */
function el(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const node = document.createElement(name);
  node.classList.add(...classes);
  if (children[0]?.constructor === Object) {
    const { style, ...properties } = children.shift();
    Object.assign(node.style, style);
    for (const [key, value] of Object.entries(properties)) {
      if (key.startsWith("aria-") || key === "role") node.setAttribute(key, value);
      else node[key] = value;
    }
  }
  return fill(node, children);
}

function fill(node, ...children) {
  const present = children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");
  node.replaceChildren(...present.map((child) => (child instanceof Node ? child : plain(child))));
  return node;
}

const dashed = (format) => (value) => (value == null ? "–" : format(value));
const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 }).format;
const inUnits = (...units) =>
  dashed((value) => {
    const [unit, scale] = units.find(([, scale]) => Math.abs(value) >= scale * 0.9995) ?? units.at(-1);
    return `${threeDigits(value / scale)} ${unit}`;
  });
const duration = inUnits(["s", 1e6], ["ms", 1e3], ["µs", 1]);
const bytes = inUnits(["GB", 2 ** 30], ["MB", 2 ** 20], ["KB", 2 ** 10], ["B", 1]);
const count = dashed(new Intl.NumberFormat("en", { maximumFractionDigits: 1 }).format);
const percent = (share) => (Number.isFinite(share) ? `${(share * 100).toFixed(1)}%` : "–");
const moment = (us) => `${(us / 1e6).toFixed(3)} s`;
const place = (file, line) => (file ? (line ? `${file}:${line}` : file) : "");
const site = dashed(([name, file, line]) => (file ? `${name} (${place(file, line)})` : name));
const sum = (values) => values.reduce((total, value) => total + value, 0);

// Mid-tones, which stand out on the light page and on the dark one. A group has the colour of its cause.
const COLOURS = new Map(
  Object.entries({
    "python javascript minor": "#4a8fe0",
    "gc major": "#e5533d",
    "stalled ic": "#a371e3",
    "import parse": "#f0962e",
    compile: "#c2b022",
    "regex optimize": "#e570b4",
    "user callback": "#3fae68",
    "blocking api": "#21b5c0",
    "await wait other": "#929cab",
    "nested runtime": "#a98467",
  }).flatMap(([names, colour]) => names.split(" ").map((name) => [name, colour])),
);
const SPARE_COLOURS = [...new Set(COLOURS.values())];

// Timers are all green, in shades that are told apart side by side.
const TIMER_COLOURS = ["#3fae68", "#9ccc4a", "#1f7a55", "#86d9b0", "#6b8a2a"];
let timersSeen = 0;

function colourOf(name) {
  const key = name.toLowerCase();
  if (!COLOURS.has(key)) {
    const spare = `hsl(${(COLOURS.size * 137) % 360} 38% 55%)`;
    COLOURS.set(key, key.startsWith("timer:") ? TIMER_COLOURS[timersSeen++ % TIMER_COLOURS.length] : spare);
  }
  return COLOURS.get(key);
}

const swatch = (name, colour = colourOf(name)) => [el("span.swatch", { style: { background: colour } }), name];
const prose = (text) => text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? el("code", part) : part));
const caveats = (sentences) =>
  sentences.length > 0 && el("div.caveats", { role: "note" }, sentences.map((sentence) => el("p", prose(sentence))));
const faint = (...text) => el("p.faint", ...text);
const card = (title, ...children) => el("div.card", title && el("h2", title), children);
const figures = (...pairs) =>
  el(
    "dl.figures",
    pairs.filter(Boolean).map(([name, value, more]) => el("div.card", el("dt", name), el("dd", value, more && faint(more)))),
  );

/** A bar of [name, time] parts, which fills its place if they add up to `whole`. */
function stack(parts, whole = sum(parts.map(([, us]) => us))) {
  const describe = ([name, us]) => plain(`${name} ${duration(us)}`);
  return el(
    "div.stack",
    { role: "img", "aria-label": parts.map(describe).join(", ") },
    parts.map((part) =>
      el("span", { title: describe(part), style: { width: `${(100 * part[1]) / whole}%`, background: colourOf(part[0]) } }),
    ),
  );
}

const finding = ({ message, cost_us, fix, evidence = [], isCode }) =>
  el(
    "div.finding",
    el("p", el("strong", duration(cost_us)), " · ", prose(message)),
    evidence.length > 1 && el("ul.faint", evidence.map((line) => el("li", line))),
    isCode ? el("pre", fix.split("\n").map((line) => el("div", line))) : el("p", el("strong", "Fix: "), prose(fix)),
  );

// A column has a title, the `value` that it sorts by (a function, or a key of the row), and how to `show` it.
const column = (style) => (title, value, show = dashed(String)) => ({
  title,
  style,
  value: typeof value === "function" ? value : (row) => row[value],
  show,
});
const textColumn = column("text");
const shortColumn = column("short");
const numberColumn = column("number");
const timeColumn = (title, value) => numberColumn(title, value, duration);
const countColumn = (title, value) => numberColumn(title, value, count);

const PAGE_ROWS = 100;

/** A sortable table that draws a page of rows at a time. Rows come ranked; `sortedBy` names that column. */
function table(columns, rows, { sortedBy, open, searchText, empty = "Nothing matches.", tall = true } = {}) {
  columns = columns.filter(Boolean);
  let sortColumn = columns.find(({ title }) => title === sortedBy);
  let descending = true;
  let matches, current;
  const body = el("tbody", { onkeydown: moveBetweenRows });
  const status = el("span.faint", { role: "status" });
  const more = el("button.action", { onclick: () => drawMore() }, "Show more");
  const footer = el("div.controls", more, status);
  const search = searchText ? searchBox("Search", () => refresh()) : null;
  const headers = columns.map((each) =>
    el(`th.${each.style}`, { scope: "col" }, each.title && el("button", { onclick: () => sortBy(each) }, each.title)),
  );
  const scroller = el(tall ? "div.scroller.tall" : "div.scroller", el("table", el("thead", el("tr", headers)), body));

  function sortBy(chosen) {
    descending = chosen === sortColumn ? !descending : chosen.style === "number";
    sortColumn = chosen;
    refresh();
  }

  function refresh() {
    const wanted = search?.value.toLowerCase();
    matches = wanted ? rows.filter((row) => searchText(row).toLowerCase().includes(wanted)) : [...rows];
    if (sortColumn) {
      const { value, style } = sortColumn;
      const key = (row) => value(row) ?? (style === "number" ? -Infinity : "");
      matches.sort((a, b) => ((key(a) > key(b)) - (key(a) < key(b))) * (descending ? -1 : 1));
    }
    columns.forEach((each, index) => {
      headers[index].ariaSort = each !== sortColumn ? null : descending ? "descending" : "ascending";
    });
    body.replaceChildren();
    scroller.scrollTop = 0;
    drawMore();
  }

  function drawMore() {
    body.append(...matches.slice(body.rows.length, body.rows.length + PAGE_ROWS).map(drawRow));
    body.querySelector("button")?.removeAttribute("tabindex"); // One tab stop; the arrows do the rest.
    more.hidden = body.rows.length === matches.length;
    footer.hidden = more.hidden && matches.length > 0;
    fill(status, matches.length ? `${count(body.rows.length)} of ${count(matches.length)} rows` : empty);
  }

  function drawRow(row) {
    const cells = columns.map(({ style, value, show }, index) => {
      const content = show(value(row), row);
      return el(`td.${style}`, open && !index ? el("button", { tabIndex: -1 }, content) : content);
    });
    return open ? el("tr.opens", { onclick: () => open(row), "aria-current": row === current }, cells) : el("tr", cells);
  }

  refresh();
  return Object.assign(el("div.listing", search, scroller, footer), {
    showRows(newRows) {
      rows = newRows;
      refresh();
    },
    highlight(row) {
      current = row;
      for (const line of body.rows) line.ariaCurrent = matches[line.sectionRowIndex] === row;
    },
  });
}

function moveBetweenRows(event) {
  const row = event.target.closest("tr");
  const next = { ArrowDown: row.nextElementSibling, ArrowUp: row.previousElementSibling }[event.key];
  if (next) {
    event.preventDefault();
    next.querySelector("button").focus();
  }
}

const searchBox = (label, oninput) =>
  el("input", { type: "search", placeholder: `${label}  ( / )`, "aria-label": label, oninput });
