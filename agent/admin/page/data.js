// What the page knows of the agent. The fields are those of docs/api.md; "at" is "time" in milliseconds.

/** @typedef {{time: string, at: number, requests: number, p50_ms: number, p95_ms: number, ready: number, target: number}} Point */
/** @typedef {{seq: number, time: string, at: number, app: string, rule: string, event: string, old: number, new: number, reason: string, by?: string}} Entry */
/** @typedef {{id: string, mode: string, policy: string, paused: boolean, why: string[], warnings: string[], window: ?{time: string}} & Record<string, any>} Member An app or a pool. */
/** @typedef {{name: string, memory_bytes: ?number, memory_limit_bytes: ?number, oom_kills: ?number, warnings: string[]}} Tenant */
/** @typedef {{version: string, started: string, optimizer: {enabled: boolean, interval_seconds: number}, warnings: string[], tenants: Tenant[], apps: Member[], pools: Member[]}} Status */

const keptWindows = 360; // HistoryLength
const keptEntries = 200; // of each app and pool
const patienceMs = 8000;

/** @param {string} path */
async function get(path) {
  const response = await fetch(path, { signal: AbortSignal.timeout(patienceMs) });
  if (!response.ok) throw new Error(`status ${response.status}`);
  return response.json();
}

/** @template {{time: string}} T @param {T} item */
const timed = (item) => ({ ...item, at: Date.parse(item.time) });

/** One run of the agent. The next run gets a new Store, since its history starts afresh. */
class Store {
  /** @type {Map<string, Point[]>} */
  points = new Map();
  /** @type {Map<string, Entry[]>} */
  entries = new Map();
  seq = 0;

  /** @param {Status} status */
  constructor(status) {
    this.status = status;
  }

  get intervalMs() {
    return this.status.optimizer.interval_seconds * 1000;
  }

  async fetchEntries() {
    for (const entry of (await get(`optimizer?after=${this.seq}`)).entries) {
      const entries = this.entries.get(entry.app) ?? [];
      if (entries.push(timed(entry)) > keptEntries) entries.shift();
      this.entries.set(entry.app, entries);
      this.seq = entry.seq;
    }
  }

  /** Fetches the windows that have ended since the last call. @param {Member} member */
  async fetchPoints({ id, window }) {
    const known = this.points.get(id) ?? [];
    const behindMs = Date.parse(window?.time ?? "") - (known.at(-1)?.at ?? NaN);
    if (behindMs === 0) return;
    /** @type {(last: number) => Promise<Point[]>} */
    const latest = async (last) => ((await get(`history?app=${encodeURIComponent(id)}&last=${last}`)).windows[id] ?? []).map(timed);
    if (behindMs > 0) {
      const fresh = await latest(Math.min(Math.ceil(behindMs / this.intervalMs) + 2, keptWindows));
      // Without an overlap, windows may be missing between the two.
      const overlap = known.findIndex((point) => point.at === fresh[0]?.at);
      if (overlap >= 0) {
        this.points.set(id, [...known.slice(0, overlap), ...fresh].slice(-keptWindows));
        return;
      }
    }
    this.points.set(id, await latest(keptWindows));
  }
}

/** @param {Entry} entry */
const movesTarget = (entry) => entry.old !== entry.new && (entry.event === "applied" || entry.event === "rolled_back");
