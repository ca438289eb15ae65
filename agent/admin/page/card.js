// One app or pool: a line that is always current, and a body that is drawn only while open and in view.

/** @param {Member} m */
function sizeOf(m) {
  if ("ceiling" in m) return `${m.active} active, ceiling ${m.ceiling}, ${m.suspended} suspended, ${m.waiting} waiting`;
  return `${m.ready} of ${count(m.target, "worker")} ready` + (m.standby ? `, ${m.standby} on standby` : "");
}

/** The member's warnings, and why its slots failed. @param {Member} m @returns {string[]} */
function troublesOf(m) {
  /** @type {{unit: string, state: string, detail?: string}[]} */
  const slots = m.slots ?? [];
  return [...m.warnings, ...slots.filter((s) => s.state === "failed" && s.detail).map((s) => `${s.unit}: ${s.detail}`)];
}

class Card {
  state = html("span", "state");
  size = html("span", "");
  settings = html("span", "muted");
  alarm = html("span", "alarm");
  warnings = html("ul", "warnings");
  why = html("ul", "why");
  charts = html("div", "charts", html("p", "muted", "Loading…"));
  hint = html("p", "muted");
  decisions = html("ul", "decisions");
  node = /** @type {HTMLDetailsElement} */ (html("details", "card"));
  /** @type {Map<Entry, HTMLElement>} */
  rows = new Map();
  inView = false;
  chosen = 0;
  /** What the filter searches. */
  words = "";

  /** @param {Member} member @param {boolean} open */
  constructor(member, open) {
    this.member = member;
    this.node.open = open;
    this.node.dataset.id = member.id;
    this.node.append(
      html("summary", "", html("strong", "", member.id), this.state, this.size, this.settings, this.alarm),
      html("div", "body", this.warnings, this.why,
        html("div", "panes", this.charts, html("aside", "", html("h3", "", "Decisions"), this.hint, this.decisions))));
  }

  get watched() {
    return this.inView && this.node.open;
  }

  /** @param {Member} m */
  update(m) {
    this.member = m;
    const state = m.state ?? "pool", troubles = troublesOf(m);
    const settings = `${m.min ?? m.min_active}–${m.max ?? m.max_active} · ${m.policy} · ${m.paused ? "paused" : m.mode}`;
    this.state.dataset.state = state;
    setText(this.state, state);
    setText(this.size, sizeOf(m));
    setText(this.settings, `range ${settings}`);
    setText(this.alarm, troubles.length ? count(troubles.length, "warning") : "");
    setLines(this.warnings, troubles);
    setLines(this.why, m.why);
    this.words = [m.id, state, settings, troubles.length ? "warnings" : "", ...troubles].join(" ").toLowerCase();
  }

  /** @param {Store} store */
  draw(store) {
    const points = store.points.get(this.member.id) ?? [], entries = store.entries.get(this.member.id) ?? [];
    const choose = (/** @type {number} */ seq) => {
      this.chosen = seq;
      this.draw(store);
      this.decisions.querySelector(".chosen")?.scrollIntoView({ block: "nearest" });
    };
    this.rows = new Map(entries.map((entry) => [entry, this.rows.get(entry) ?? decisionRow(entry, choose)]));
    for (const [entry, row] of this.rows) row.classList.toggle("chosen", entry.seq === this.chosen);
    setChildren(this.decisions, [...this.rows.values()].reverse());
    setText(this.hint, entries.length ? "Newest first. Select one, or its mark." : "None yet.");

    if (!points.length) {
      this.charts.replaceChildren(html("p", "muted", `No measurements yet. A window lasts ${store.intervalMs / 1000} s.`));
      return;
    }
    // Times are the agent's: the browser may be on another machine.
    const to = Math.max(points[points.length - 1].at, entries.at(-1)?.at ?? 0), from = points[0].at - store.intervalMs;
    const frame = { from, to, width: this.charts.clientWidth, entries: entries.filter((e) => e.at >= from), chosen: this.chosen, choose };
    const plots = plotsOf("ceiling" in this.member, points, frame, store.intervalMs);
    this.charts.replaceChildren(...plots.map((plot) => drawChart(plot, frame, plot.unit === "count")));
  }
}

/** @param {Entry} entry @param {(seq: number) => void} choose */
function decisionRow(entry, choose) {
  const { sign, style } = signOf(entry);
  const change = entry.old === entry.new ? "" : ` ${entry.old} → ${entry.new}`;
  const button = html("button", style, html("time", "", moment(entry.at)), `${sign} ${entry.rule}${change}, ${entry.event}`.replaceAll("_", " "));
  button.addEventListener("click", () => choose(entry.seq));
  return html("li", "", button, html("p", "", entry.reason + (entry.by ? ` (by ${entry.by})` : "")));
}

/** A tenant's memory, above its cards. */
class Section {
  meter = /** @type {HTMLMeterElement} */ (html("meter", ""));
  memory = html("span", "memory muted");
  warnings = html("ul", "warnings");
  cards = html("div", "");

  /** @param {string} name */
  constructor(name) {
    Object.assign(this.meter, { low: 0.8, high: 0.95, optimum: 0, ariaLabel: `Memory of ${name} against its limit` });
    this.meter.hidden = true;
    this.node = html("section", "", html("div", "heading", html("h2", "", name), this.meter, this.memory), this.warnings, this.cards);
  }

  /** @param {Tenant} tenant */
  update({ memory_bytes: used, memory_limit_bytes: limit, oom_kills: kills, warnings }) {
    let text = used === null ? "Memory use is not measured" : `Memory ${bytes(used)}`;
    this.meter.hidden = used === null || !limit;
    if (!limit) text += "; no limit is enforced";
    else if (used === null) text += `; the limit is ${bytes(limit)}`;
    else {
      text += ` of ${bytes(limit)} (${Math.round((100 * used) / limit)}%)`;
      this.meter.value = used / limit;
    }
    setText(this.memory, text + (kills ? `; ${count(kills, "kill")} for lack of memory` : ""));
    setLines(this.warnings, warnings);
  }
}
