// Charts, drawn by uPlot. Its axes and grid are greys that suit both themes, so a switch needs no redraw.

const HIT_RADIUS = 12;

function axis(format, more) {
  const lines = { stroke: "#88909c30", width: 1 };
  const values = (_, ticks) => ticks.map((tick) => (tick == null ? "" : format(tick)));
  return { stroke: "#808996", font: "12px system-ui, sans-serif", grid: lines, ticks: lines, values, ...more };
}

const timeAxis = () => axis((us) => `${+(us / 1e6).toFixed(6)} s`, { space: 90, size: 32 });

/** Ticks at powers of ten, and at twice and five times those if there is room. */
function logAxis(format, more) {
  const splits = (_plot, _axis, low, high) => {
    const steps = high / low > 500 ? [1] : [1, 2, 5];
    const ticks = [];
    for (let power = Math.floor(Math.log10(low)); 10 ** power <= high; power++) {
      ticks.push(...steps.map((step) => step * 10 ** power));
    }
    return ticks.filter((tick) => tick >= low && tick <= high);
  };
  return axis(format, { splits, filter: (_, ticks) => ticks, ...more });
}

function extent(values) {
  return values.reduce(([low, high], value) => [Math.min(low, value), Math.max(high, value)], [Infinity, -Infinity]);
}

/** A chart that follows the width of its place. `onMove(plot)` may return a tooltip. */
function chart(label, height, options, data, onMove) {
  const tooltip = el("div.tooltip", { hidden: true });
  const node = el("div.chart", { role: "img", "aria-label": label });
  function setCursor(plot) {
    const { left, top } = plot.cursor;
    const content = left >= 0 && onMove(plot);
    tooltip.hidden = !content;
    if (!content) return;
    fill(tooltip, content);
    const x = left > plot.over.clientWidth / 2 ? left - tooltip.offsetWidth - 14 : left + 14;
    Object.assign(tooltip.style, { left: `${x}px`, top: `${top + 10}px` });
  }
  const hooks = { ...options.hooks, setCursor: [setCursor] };
  const plot = new uPlot({ width: 600, height, legend: { show: false }, padding: [8, 24, 0, 0], ...options, hooks }, data, node);
  plot.over.append(tooltip);
  new ResizeObserver(() => {
    const width = node.clientWidth;
    if (width && width !== plot.width) requestAnimationFrame(() => plot.setSize({ width, height }));
  }).observe(node);
  return Object.assign(node, { plot });
}

/** Points {start_us, wall_us, cause}, largest first, against time and on a log scale. Dragging zooms. */
function scatter(label, points, { describe, open, onZoom, height = 280 }) {
  let shown = points;
  let marked, hovered;
  const ring = el("div.ring", { hidden: true });
  const heightOf = (point) => Math.max(point.wall_us, 0.1);
  const [first, last] = extent(points.map((point) => point.start_us));
  const [low, high] = extent(points.map(heightOf));
  const margin = (last - first) / 100 || 1000;

  // Plain arithmetic, because a call to uPlot for each of 100,000 points is too slow for the pointer.
  function projection(plot, { left, top, width, height }) {
    const { x, y } = plot.scales;
    const [perUs, perLog] = [width / (x.max - x.min), height / Math.log(y.max / y.min)];
    return [
      (point) => left + (point.start_us - x.min) * perUs,
      (point) => top + Math.log(y.max / heightOf(point)) * perLog,
    ];
  }

  function draw(plot) {
    const { ctx, bbox } = plot;
    const [xOf, yOf] = projection(plot, bbox);
    const visible = shown.filter((point) => xOf(point) >= bbox.left && xOf(point) <= bbox.left + bbox.width);
    const radius = (visible.length < 100 ? 4.5 : 3) * devicePixelRatio;
    const colours = new Map();
    const speck = (visible.length > 20000 ? 1.5 : 2.5) * devicePixelRatio;
    ctx.save();
    ctx.globalAlpha = 0.85;
    let cause;
    for (let rank = visible.length - 1; rank >= 0; rank--) {
      const point = visible[rank];
      if (point.cause !== cause) {
        cause = point.cause;
        ctx.fillStyle = colours.get(cause) ?? colours.set(cause, colourOf(cause)).get(cause);
      }
      // The crowd of fast points is drawn as specks, which is quicker and keeps its shape visible.
      if (rank < 3000) {
        ctx.beginPath();
        ctx.arc(xOf(point), yOf(point), radius, 0, 2 * Math.PI);
        ctx.fill();
      } else {
        ctx.fillRect(xOf(point) - speck / 2, yOf(point) - speck / 2, speck, speck);
      }
    }
    ctx.restore();
    placeRing(plot);
  }

  // The ring is an element over the canvas, so that opening a point redraws nothing.
  function placeRing(plot) {
    const { x } = plot.scales;
    ring.hidden = !(x.min != null && shown.includes(marked) && marked.start_us >= x.min && marked.start_us <= x.max);
    if (ring.hidden) return;
    const [xOf, yOf] = projection(plot, { left: 0, top: 0, width: 100, height: 100 });
    Object.assign(ring.style, { left: `${xOf(marked)}%`, top: `${yOf(marked)}%` });
  }

  function findHovered(plot) {
    const { clientWidth: width, clientHeight: height } = plot.over;
    const [xOf, yOf] = projection(plot, { left: 0, top: 0, width, height });
    let nearest = HIT_RADIUS;
    hovered = undefined;
    for (const point of shown) {
      const across = Math.abs(xOf(point) - plot.cursor.left);
      const distance = across < nearest ? Math.hypot(across, yOf(point) - plot.cursor.top) : Infinity;
      if (distance < nearest) [nearest, hovered] = [distance, point];
    }
    plot.over.style.cursor = hovered && open ? "pointer" : "";
    return hovered && describe(hovered);
  }

  const whole = [first - margin, last + margin];
  const setScale = (plot, key) => {
    const { min, max } = plot.scales.x;
    if (key === "x") onZoom?.(min > whole[0] || max < whole[1] ? [min, max] : null);
  };
  const options = {
    scales: { x: { time: false }, y: { distr: 3, range: () => [low / 1.5, high * 1.8] } },
    axes: [timeAxis(), logAxis(duration, { size: 64 })],
    series: [{}, { paths: () => null, points: { show: false } }],
    cursor: { x: false, y: false, points: { show: false }, drag: { dist: 6 } },
    hooks: { draw: [draw], setScale: [setScale] },
  };
  const node = chart(label, height, options, [whole, [low, high]], findHovered);
  node.plot.over.prepend(ring);
  node.plot.over.addEventListener("click", () => hovered && open?.(hovered));
  return Object.assign(node, {
    showPoints(newPoints) {
      shown = newPoints;
      node.plot.redraw(false);
    },
    highlight(point) {
      marked = point;
      placeRing(node.plot);
    },
    zoomOut: () => node.plot.setScale("x", { min: whole[0], max: whole[1] }),
  });
}

/** Lines {name, xs, ys}, on a y axis that starts at zero. */
function lines(label, series, { formatX, formatY, stepsY, logX = false, top }) {
  const colour = (index) => SPARE_COLOURS[index % SPARE_COLOURS.length];
  const options = {
    scales: {
      x: logX ? { time: false, distr: 3, range: (_, low, high) => [low / 1.2, high * 1.2] } : { time: false },
      y: { range: (_plot, _low, high) => [0, top ?? high * 1.1] },
    },
    axes: [logX ? logAxis(formatX, { size: 32 }) : timeAxis(), axis(formatY, { size: 64, ...(stepsY && { incrs: stepsY }) })],
    series: [{}, ...series.map((_, index) => ({ stroke: colour(index), width: 2, spanGaps: true }))],
    cursor: { y: false },
  };
  const describe = ({ data: [xs, ...columns], cursor: { idx } }) =>
    idx != null && `${columns.flatMap((ys) => (ys[idx] == null ? [] : formatY(ys[idx]))).join(", ")} at ${formatX(xs[idx])}`;
  return [
    chart(label, 200, options, uPlot.join(series.map(({ xs, ys }) => [xs, ys])), describe),
    series.length > 1 && el("div.legend", series.map(({ name }, index) => el("span", swatch(name, colour(index))))),
  ];
}
