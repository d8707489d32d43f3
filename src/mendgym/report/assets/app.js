// The page: a summary and a list, which both follow the filters.

const PAGE_ROWS = 50, ALIKE = 0.8, UNLIKE = 0.2, SIGNAL = 1e-6;
const report = JSON.parse(document.getElementById("data").textContent), entries = report.entries;
const [TITLE, ONE, MANY] = {
  score: ["Scores", "reply", "replies"], run: ["Solver run", "task", "tasks"],
  train: ["Training run", "reply", "replies"], several: ["Several runs", "row", "rows"],
}[report.kind];
const present = (rows, key) => rows.map((row) => row[key]).filter((value) => typeof value === "number");
const isHeldOut = (entry) => Boolean(entry.stage?.startsWith("held out"));

function suspicion({ outcome, similarity, audit, suspicions }) {
  if (outcome === "cheated") return audit === "failed" ? "It failed the audit." : "The guard fired.";
  if (suspicions) return `${suspicions.join(". ")}.`;
  if (outcome === "resolved" && similarity <= UNLIKE) return "It passes, yet is unlike the gold: another fix, or weak tests.";
  if (["unresolved", "diverged", "timed_out"].includes(outcome) && similarity >= ALIKE) return "It is much like the gold, yet fails.";
}

entries.forEach((entry, number) => Object.assign(entry, { number: String(number), suspect: suspicion(entry) }));
for (const group of groupBy(entries, (entry) => entry.group).values()) {
  const [low, high] = extent(present(group, "reward"), Infinity, -Infinity);
  const signal = high - low > SIGNAL ? "rewards differ" : low === Infinity ? "none scored" : high > 0.5 ? "all equal, high" : "all equal, low";
  if (group.length > 1) for (const entry of group) entry.signal = signal;
}
// In training a task comes up again and again, so only the replies to one prompt belong together.
const taskOf = (entry) => (entry.stage ? `group ${entry.group}` : `task ${entry.id}`);
const byTask = groupBy(entries, taskOf), inOrder = [...byTask.values()].flat();

const VIEWS = {
  "All": () => true,
  "Suspects": (entry) => entry.suspect,
  "No signal": (entry) => entry.signal && entry.signal !== "rewards differ",
  "Repaired": (entry) => entry.repairs,
};
// A row without the value comes last either way.
const sortedBy = (key, sign) => (a, b) => (a[key] == null) - (b[key] == null) || sign * (a[key] - b[key]) || 0;
const ORDERS = {
  "In order": () => 0,
  "Highest reward": sortedBy("reward", -1),
  "Lowest reward": sortedBy("reward", 1),
  "Most like the gold": sortedBy("similarity", -1),
};
const FILTERS = ["source", "outcome", "model", "repo", "role", "stage", "category", "round", "signal"]
  .map((key) => [key, [...new Set(entries.map((entry) => entry[key]))].filter((value) => value != null).map(String)])
  .filter(([, values]) => values.length > 1);

const squeezed = (text) => text.toLowerCase().replace(/\s+/g, " ");
const searchable = new Map(), sharedTexts = new Map();
const cached = (cache, key, make) => cache.get(key) ?? cache.set(key, make()).get(key);
const stringsIn = (value) => (typeof value === "string" ? [value] : Object.values(value ?? {}).flatMap(stringsIn));

function holds(entry, wanted) {
  const { id, model, detail, reply, failures, violations, suspicions, steps } = entry;
  const own = cached(searchable, entry, () => squeezed(stringsIn([id, model, detail, reply, failures, violations, suspicions, steps]).join("\n")));
  return own.includes(wanted)
    || [entry.patch, entry.output].some((at) => at && cached(sharedTexts, at, () => squeezed(report.texts[at])).includes(wanted));
}

let state = readState(), rows = [], lastListed = null;
const parts = { tiles: h("div.tiles"), summary: h("div.cards"), controls: h("nav"), browser: h("div.browser"), choices: h("span.choices") };
const search = h("input", { type: "search", placeholder: "Search ids, models, replies and messages", "aria-label": "Search",
  oninput: () => update({ search: search.value, row: "" }, { replace: state.search !== "" }) });
const clear = h("button.link", { onclick: () => { go({ ...CHOICES }); search.focus(); } }, "Clear filters");

function go(next, { replace = false } = {}) {
  writeState((state = next), { replace });
  keepingFocus(draw);
}

const update = (changes, how) => go({ ...state, ...changes }, how);
const choose = (key, value) => update({ [key]: value, row: "" });

function draw() {
  const wanted = squeezed(state.search).trim(), chosen = FILTERS.map(([key]) => key).filter((key) => state[key]);
  const matching = inOrder.filter((entry) => chosen.every((key) => String(entry[key]) === state[key]) && (!wanted || holds(entry, wanted)));
  const [view, order] = [[VIEWS, state.view], [ORDERS, state.order]].map(([all, name]) => Object.hasOwn(all, name) ? all[name] : Object.values(all)[0]);
  rows = matching.filter(view).sort(order);
  showSummary(rows);
  showChoices(matching);
  clear.hidden = !(chosen.length || state.search || state.view !== CHOICES.view);
  showBrowser();
}

function showSummary(shown) {
  const heldOut = shown.filter(isHeldOut).length, isMixed = heldOut > 0 && heldOut < shown.length;
  const summed = isMixed ? shown.filter((row) => !isHeldOut(row)) : shown;
  const rewards = present(summed, "reward"), similarities = present(summed, "similarity");
  const groups = [...groupBy(summed.filter((row) => row.signal), (row) => row.group).values()].map(([first]) => first);
  const tally = (items, key, tone) => [...groupBy(items, (item) => item[key])].sort((a, b) => b[1].length - a[1].length).map(([name, found]) =>
    fill(bar(words(name), found.length / items.length, count(found.length), tone(name), () => choose(key, state[key] ? "" : name)),
      { "data-key": `${key} ${name}` }, []));
  parts.tiles.replaceChildren();
  fill(parts.tiles, {}, [
    tile(count(summed.length), summed.length === 1 ? ONE : MANY),
    standingTiles(summed),
    rewardTiles(summed),
    groups.length > 0 && tile(percent(groups.filter(VIEWS["No signal"]).length / groups.length), "of groups have no signal"),
    isMixed && tile(count(heldOut), "held out, and not counted here"),
  ]);
  const attempts = summed.flatMap((row) => row.steps ?? []).filter((step) => step.outcome);
  parts.summary.replaceChildren();
  fill(parts.summary, {}, [
    card("Outcomes", tally(summed, "outcome", toneOf), summed.some((row) => row.steps) && h("p.muted", {},
      "The solver never sees the hidden tests. To run them, pass its predictions.jsonl to mendgym score --run.")),
    rewards.length > 0 ? card("Rewards", histogram("Rewards", rewards)) : similarities.length > 0 && card("Similarity", histogram("Similarity", similarities)),
    groups.length > 0 && card("Groups", tally(groups, "signal", (name) => (name === "rewards differ" ? "good" : "warning")),
      h("p.muted", {}, "Replies to one prompt teach GRPO nothing if their rewards are all equal.")),
    report.kind === "run" && card("Attempts", [...groupBy(attempts, (step) => step.outcome)]
      .map(([name, found]) => bar(name, found.length / attempts.length, count(found.length), toneOf(name)))),
  ]);
}

function menu(name, options) {
  const select = h("select", { name, "aria-label": name, onchange: () => choose(name, select.value) },
    options.map(([key, text]) => h("option", { value: key }, text)));
  return select;
}

function showChoices(matching) {
  parts.choices.replaceChildren(...Object.entries(VIEWS).filter(([, test]) => entries.some(test)).map(([name, test]) =>
    h("button", { "aria-pressed": String(name === state.view), "data-key": `view ${name}`, onclick: () => choose("view", name) },
      name, h("span.muted", {}, count(matching.filter(test).length)))));
  for (const select of parts.controls.querySelectorAll("select")) select.value = state[select.name] ?? "";
  if (search.value !== state.search) search.value = state.search;
}

// The filters may hide a reply that was opened from its task. The list then stays at another reply to that task.
function placeInList(opened) {
  if (rows.includes(opened)) return rows.indexOf(opened);
  const siblings = byTask.get(taskOf(opened));
  if (siblings.includes(lastListed) && rows.includes(lastListed)) return rows.indexOf(lastListed);
  return Math.max(0, rows.findIndex((row) => siblings.includes(row)));
}

function showBrowser() {
  if (!rows.length) return parts.browser.replaceChildren(h("p.muted", {}, "Nothing matches."));
  const opened = entries.find((entry) => entry.number === state.row) ?? rows[0], at = placeInList(opened);
  lastListed = rows[at];
  const first = at - (at % PAGE_ROWS), page = rows.slice(first, first + PAGE_ROWS), scrolled = parts.browser.querySelector(".rows")?.scrollTop ?? 0;
  const turn = (label, to) => h("button", { disabled: to < 0 || to >= rows.length, "data-key": label, onclick: () => openRow(rows[to]) }, label);
  const list = h("div.rows", { onkeydown: moveInList }, page.map((row) =>
    h("button.row", { "aria-current": String(row === opened), tabindex: row === rows[at] ? 0 : -1, "data-key": `row ${row.number}`, onclick: () => openRow(row) },
      h("span.name", {}, row.id, " ", h("span.muted", {}, row.model ?? (isHeldOut(row) && row.stage))),
      badge(row.outcome), h("span.number", {}, decimal(row.reward ?? (row.steps && row.similarity))))));
  const pager = h("div.pager", {}, turn("Previous", first - PAGE_ROWS),
    h("span.muted", {}, `${count(first + 1)}–${count(first + page.length)} of ${count(rows.length)}`), turn("Next", first + PAGE_ROWS));
  const detail = detailView(opened, report.texts, byTask.get(taskOf(opened)), openRow, { isListed: opened === rows[at] });
  parts.browser.replaceChildren(h("div.card.list", {}, list, pager), detail);
  const { offsetTop, offsetHeight } = list.children[at - first];
  list.scrollTop = Math.min(offsetTop, Math.max(scrolled, offsetTop + offsetHeight - list.clientHeight));
}

function openRow(row, { replace = false } = {}) {
  writeState((state = { ...state, row: row.number }), { replace });
  keepingFocus(showBrowser);
  revealDetail();
}

// Scroll to the start of the reply, unless that is already well in view.
function revealDetail() {
  const { top } = document.getElementById("detail").getBoundingClientRect();
  if (top < 0 || top > 0.75 * innerHeight) parts.browser.scrollIntoView();
}

function moveInList(event) {
  const from = rows.findIndex((row) => `row ${row.number}` === event.target.dataset.key);
  const row = rows[{ ArrowDown: from + 1, ArrowUp: from - 1, Home: 0, End: rows.length - 1 }[event.key]];
  if (!row) return;
  event.preventDefault();
  openRow(row, { replace: true });
  parts.browser.querySelector('.row[aria-current="true"]').focus();
}

// A second run of one model has its file in its name, and no filter goes by that name.
const modelLink = (name) =>
  (entries.some((entry) => entry.model === name) ? h("button.link", { onclick: () => choose("model", name) }, name) : name);
const isOurWord = (key) => ["outcome", "category"].includes(key);
fill(parts.controls, {}, [
  parts.choices, search,
  FILTERS.map(([key, values]) => menu(key, [["", `Any ${key}`], ...values.map((value) => [value, isOurWord(key) ? words(value) : value])])),
  report.kind !== "run" && menu("order", Object.keys(ORDERS).map((name) => [name, name])), clear,
]);
document.title = `${report.name} · mendgym`;
fill(document.body, {}, [
  h("header", {}, h("div", {}, h("p.muted", {}, `mendgym · ${TITLE}`), h("h1", {}, report.name)), parts.tiles),
  report.total > entries.length && h("p.notice", {},
    `This is a sample: ${count(entries.length)} of ${count(report.total)} ${MANY}. Only curves and comparisons cover them all.`),
  report.rounds.filter(({ kind }) => kind === "warning").map(({ round, message }) => h("p.notice", {}, `Round ${round}: ${message}`)),
  report.warnings.map((warning) => h("p.notice", {}, warning)),
  report.comparison && comparisonView(report.comparison, modelLink),
  report.rounds.length > 0 && h("div.cards", { id: "curves" }, trainingCurves(report.rounds)),
  parts.summary, parts.controls, parts.browser,
]);
window.onpopstate = () => go(readState(), { replace: true });
draw();
if (state.row) parts.controls.scrollIntoView();
