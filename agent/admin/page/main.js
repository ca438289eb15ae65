// The refresh loop, and the list of tenants.

const refreshMs = 2000;
// With more apps and pools than this, only those in trouble start open.
const fewMembers = 6;

const byId = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
const filter = /** @type {HTMLInputElement} */ (byId("filter"));
/** @type {Map<string, Card>} */
let cards = new Map();
/** @type {Map<string, Section>} */
let sections = new Map();
/** @type {Store|undefined} */
let store;
let lastAnswer = 0;

// Requests take turns, so that no answer overtakes an earlier one.
let turn = Promise.resolve();

/** @param {() => Promise<void>} work */
function enqueue(work) {
  turn = turn.then(work).catch((error) => {
    const shown = lastAnswer ? ` This is how things stood at ${moment(lastAnswer)} UTC.` : "";
    setText(byId("offline"), `The agent is unreachable (${error.message}).${shown} Retrying; on the host, see "systemctl status scalwsd".`);
  });
  return turn;
}

/** @param {Card} card */
async function refreshCard(card) {
  if (!store || !card.watched) return;
  try {
    await store.fetchPoints(card.member);
  } finally {
    card.draw(store);
  }
}

const viewport = new IntersectionObserver((changes) => {
  for (const { target, isIntersecting } of changes) {
    const card = cards.get(/** @type {HTMLElement} */ (target).dataset.id ?? "");
    if (card?.node !== target) continue;
    card.inView = isIntersecting;
    if (card.watched) enqueue(() => refreshCard(card));
  }
}, { rootMargin: "200px" });

/** @param {Member} member @param {boolean} open */
function newCard(member, open) {
  const card = new Card(member, open);
  card.node.addEventListener("toggle", () => enqueue(() => refreshCard(card)));
  viewport.observe(card.node);
  return card;
}

/** @param {Status} status */
function show({ version, optimizer, warnings, tenants, apps, pools }) {
  const windows = `${optimizer.interval_seconds} s windows${optimizer.enabled ? "" : " · optimizer off"}`;
  setText(byId("host"), `${count(apps.length, "app")} · ${count(pools.length, "pool")} · ${windows} · times in UTC · version ${version}`);
  setLines(byId("warnings"), warnings);

  const members = [...apps, ...pools], before = cards;
  cards = new Map(members.map((m) => [m.id, before.get(m.id) ?? newCard(m, members.length <= fewMembers || troublesOf(m).length > 0)]));
  for (const [id, card] of before) {
    if (cards.has(id)) continue;
    viewport.unobserve(card.node);
    store?.points.delete(id);
  }
  /** @type {Map<string, Element[]>} */
  const nodes = new Map(tenants.map((tenant) => [tenant.name, []]));
  for (const member of members) {
    const card = /** @type {Card} */ (cards.get(member.id)), name = member.id.split("/")[0];
    card.update(member);
    if (!nodes.get(name)?.push(card.node)) nodes.set(name, [card.node]);
  }
  sections = new Map([...nodes.keys()].map((name) => [name, sections.get(name) ?? new Section(name)]));
  for (const tenant of tenants) sections.get(tenant.name)?.update(tenant);
  for (const [name, section] of sections) setChildren(section.cards, nodes.get(name) ?? []);
  setChildren(byId("tenants"), [...sections.values()].map((section) => section.node));
  byId("empty").hidden = members.length > 0;
  applyFilter();
}

function applyFilter() {
  const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
  for (const card of cards.values()) card.node.hidden = !words.every((word) => card.words.includes(word));
  for (const { node } of sections.values()) node.hidden = words.length > 0 && !node.querySelector("details:not([hidden])");
  byId("unmatched").hidden = cards.size === 0 || [...cards.values()].some((card) => !card.node.hidden);
}

async function refresh() {
  /** @type {Status} */
  const status = await get("status");
  if (store?.status.started !== status.started) store = new Store(status);
  store.status = status;
  await store.fetchEntries();
  show(status);
  await Promise.all([...cards.values()].map(refreshCard));
  lastAnswer = Date.now();
  setText(byId("offline"), "");
}

filter.addEventListener("input", applyFilter);
document.addEventListener("visibilitychange", () => document.hidden || enqueue(refresh));
addEventListener("resize", () => {
  for (const card of cards.values()) if (store && card.watched) card.draw(store);
});
for (;;) {
  if (!document.hidden) await enqueue(refresh);
  await new Promise((resolve) => setTimeout(resolve, refreshMs));
}
