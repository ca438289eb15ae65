// Charts over time, drawn at their size in pixels so that their text stays readable on a phone.

/** @typedef {[at: number, value: ?number]} Sample A null value breaks the line. */
/** @typedef {{name: string, style: string, samples: Sample[], steps?: boolean, filled?: boolean}} Series */
/** @typedef {{title: string, unit: string, series: Series[]}} Plot */
/** @typedef {{from: number, to: number, width: number, entries: Entry[], chosen: number, choose: (seq: number) => void}} Frame */

const margin = { left: 38, right: 8, top: 18, bottom: 20 };
const chartHeight = 112;
const tickSeconds = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400];

/** A hollow sign is a change that was not made. @param {Entry} entry */
function signOf(entry) {
  if (entry.event === "failed" || entry.event === "blocked") return { sign: "✕", style: "bad" };
  if (entry.new > entry.old) return { sign: movesTarget(entry) ? "▲" : "△", style: "up" };
  if (entry.new < entry.old) return { sign: movesTarget(entry) ? "▼" : "▽", style: "down" };
  return { sign: "◇", style: "note" };
}

/** The first round, whole number that is at least n. @param {number} n */
function roundUp(n) {
  const power = 10 ** Math.floor(Math.log10(Math.max(n, 1)));
  return [1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10].map((m) => m * power).find((v) => v >= n && Number.isInteger(v)) ?? n;
}

/** @param {Frame} frame @returns {[at: number, label: string][]} */
function timeTicks({ from, to, width }) {
  const least = (to - from) / 1000 / Math.max((width - margin.left) / 72, 1);
  const step = 1000 * (tickSeconds.find((s) => s >= least) ?? Math.ceil(least / 86400) * 86400);
  const ticks = [];
  for (let at = Math.ceil(from / step) * step; at <= to; at += step) ticks.push(at);
  return ticks.map((at) => [at, step >= 21600e3 ? moment(at).slice(0, -3) : clock(at).slice(0, step < 60e3 ? 8 : 5)]);
}

/** @param {Series} series @param {(at: number) => number} x @param {(value: number) => number} y */
function drawSeries({ samples, steps, filled, style }, x, y) {
  /** @type {[number, number][][]} */
  const runs = [[]];
  for (const [at, value] of samples) {
    if (value === null) runs.push([]);
    else runs[runs.length - 1].push([x(at), y(value)]);
  }
  const group = svg("g", { class: style });
  for (const run of runs.filter((r) => r.length)) {
    const d = `M${run[0]}` + run.map(([px, py]) => (steps ? `H${px}V${py}` : `L${px},${py}`)).join("");
    if (filled) group.append(svg("path", { class: "area", d: `${d}V${y(0)}H${run[0][0]}Z` }));
    group.append(svg("path", { class: "line", d }));
  }
  return group;
}

/** @param {Plot} plot @param {Frame} frame @param {boolean} signed whether decisions get their signs as well as lines */
function drawChart({ title, unit, series }, frame, signed) {
  const { from, to, width, entries } = frame;
  const right = width - margin.right, floor = chartHeight - margin.bottom, ceiling = signed ? margin.top : 8;
  const peak = Math.max(0, ...series.flatMap((s) => s.samples.map(([, value]) => value ?? 0)));
  const step = roundUp(peak / 2);
  const x = (/** @type {number} */ at) => margin.left + (Math.max(at - from, 0) / (to - from)) * (right - margin.left);
  const y = (/** @type {number} */ value) => floor - (value / (2 * step)) * (floor - ceiling);

  const label = `${title}, ${unit}, from ${clock(from)} to ${clock(to)}; at most ${figure(peak)}`;
  const chart = svg("svg", { viewBox: `0 0 ${width} ${chartHeight}`, height: chartHeight, role: "img", "aria-label": label });
  for (const value of [0, step, 2 * step]) {
    chart.append(
      svg("line", { class: "grid", x1: margin.left, x2: right, y1: y(value), y2: y(value) }),
      svg("text", { x: margin.left - 6, y: y(value) + 4, "text-anchor": "end" }, figure(value)));
  }
  for (const [at, text] of timeTicks(frame)) {
    chart.append(svg("line", { class: "grid", x1: x(at), x2: x(at), y1: floor, y2: floor + 4 }));
    if (x(at) < width - 26) chart.append(svg("text", { x: x(at), y: floor + 15, "text-anchor": "middle" }, text));
  }
  for (const entry of entries) {
    const { sign, style } = signOf(entry), at = x(entry.at);
    const mark = svg("g", { class: `mark ${style}${entry.seq === frame.chosen ? " chosen" : ""}` }, svg("line", { x1: at, x2: at, y1: ceiling - 3, y2: floor }));
    if (signed) mark.append(svg("text", { x: at, y: 12, "text-anchor": "middle" }, sign, svg("title", {}, entry.reason)));
    chart.append(mark);
  }
  chart.append(...series.map((s) => drawSeries(s, x, y)));
  // A finger cannot hit a line, so any tap chooses the nearest.
  chart.addEventListener("click", (event) => {
    const distance = (/** @type {Entry} */ e) => Math.abs(x(e.at) + chart.getBoundingClientRect().left - event.clientX);
    if (entries.length) frame.choose(entries.reduce((a, b) => (distance(b) <= distance(a) ? b : a)).seq);
  });

  const legend = series.map(({ name, style, samples }) => {
    const last = samples.at(-1)?.[1] ?? null;
    return html("span", style, `${style.includes("dashed") ? "╍" : "━"} ${name}: ${last === null ? "–" : figure(last)}`);
  });
  return html("figure", "", html("figcaption", "", html("h3", "", title), html("span", "muted", unit), ...legend), chart);
}

/** @param {boolean} isPool @param {Point[]} points @param {Frame} frame @param {number} intervalMs @returns {Plot[]} */
function plotsOf(isPool, points, { entries, to }, intervalMs) {
  // A reload may have changed the interval, so a window's length comes from its neighbours.
  const gap = (/** @type {number} */ i) => points[i]?.at - points[i - 1]?.at || 0;
  const followsBreak = (/** @type {number} */ i) => gap(i) > 1.5 * Math.max(intervalMs, gap(i - 1), gap(i + 1));
  /** @type {(samples: (point: Point, ms: number) => Sample[]) => Sample[]} */
  const each = (samples) => points.flatMap((p, i) => (followsBreak(i)
    ? [[p.at, null], ...samples(p, intervalMs)]
    : samples(p, gap(i) || gap(i + 1) || intervalMs)));
  // Traffic is drawn across its window: at the end alone, it would seem to follow the decisions that it caused.
  /** @type {(value: (point: Point, seconds: number) => ?number) => Sample[]} */
  const across = (value) => each((p, ms) => [[p.at - ms, value(p, ms / 1000)], [p.at, value(p, ms / 1000)]]);

  // The target also moves between windows. At a window's end the snapshot comes first, then its decision.
  /** @type {Sample[]} */
  const target = points.map((p) => [p.at, p.target]);
  for (const entry of entries.filter(movesTarget)) target.push([entry.at, entry.old], [entry.at, entry.new]);
  target.sort((a, b) => a[0] - b[0]);
  target.push([to, target[target.length - 1][1]]);

  return [
    { title: "Load", unit: isPool ? "acquires/s" : "requests/s", series: [
      { name: "arrivals", style: "blue", filled: true, samples: across((p, seconds) => p.requests / seconds) }] },
    { title: isPool ? "Sessions" : "Workers", unit: "count", series: [
      { name: isPool ? "active" : "ready", style: "green", steps: true, filled: true, samples: each((p) => [[p.at, p.ready]]) },
      { name: isPool ? "ceiling" : "target", style: "amber dashed", steps: true, samples: target }] },
    // A window with no answer has no latency, which is not a latency of zero.
    { title: "Latency", unit: "ms", series: [
      { name: "p95", style: "purple", samples: across((p) => p.p95_ms || null) },
      { name: "p50", style: "note dashed", samples: across((p) => p.p50_ms || null) }] },
  ];
}
