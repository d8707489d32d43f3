// The page: a summary and a list, which both follow the filters.

const PAGE_ROWS = 50, ALIKE = 0.8, UNLIKE = 0.2, SIGNAL = 1e-6;
const report = JSON.parse(document.getElementById("data").textContent), entries = report.entries;
const KIND = { score: ["Scores", "replies"], run: ["Solver run", "tasks"], train: ["Training run", "replies"], several: ["Several runs", "rows"] }[report.kind];
const present = (rows, key) => rows.map((row) => row[key]).filter((value) => typeof value === "number");

function suspicion({ outcome, similarity, audit, suspicions }) {
  if (outcome === "cheated") return audit === "failed" ? "It failed the audit." : "The guard fired.";
  if (suspicions) return `${suspicions.join(". ")}.`;
  if (outcome === "resolved" && similarity <= UNLIKE) return "It passes, yet is unlike the gold: another fix, or weak tests.";
  if (["unresolved", "diverged", "timed_out"].includes(outcome) && similarity >= ALIKE) return "It is much like the gold, yet fails.";
}

for (const entry of entries) entry.suspect = suspicion(entry);
for (const group of groupBy(entries, (entry) => entry.group).values()) {
  const [low, high] = extent(present(group, "reward"), Infinity, -Infinity);
  const signal = high - low > SIGNAL ? "rewards differ" : low === Infinity ? "none scored" : high > 0.5 ? "all equal, high" : "all equal, low";
  if (group.length > 1) for (const entry of group) entry.signal = signal;
}

const VIEWS = {
  "All": () => true,
  "Suspects": (entry) => entry.suspect,
  "No signal": (entry) => entry.signal && entry.signal !== "rewards differ",
  "Repaired": (entry) => entry.repairs,
};
const descending = (key) => (a, b) => (b[key] ?? -Infinity) - (a[key] ?? -Infinity) || 0;
const ORDERS = {
  "In order": () => 0,
  "Highest reward": descending("reward"),
  "Lowest reward": (a, b) => descending("reward")(b, a),
  "Most like the gold": descending("similarity"),
};
const state = { view: "All", order: "In order", search: "", chosen: {}, rows: [], at: 0 };
const parts = { tiles: h("div.tiles"), summary: h("div.cards"), controls: h("nav"), browser: h("div.browser") };
const search = h("input", { type: "search", placeholder: "Search ids, patches and messages", "aria-label": "Search",
  oninput: () => update({ search: search.value.toLowerCase() }) });
const choices = h("span.choices");

function update(changes) {
  Object.assign(state, changes, { at: 0 });
  const holds = (text) => text?.toLowerCase().includes(state.search), chosen = Object.entries(state.chosen).filter(([, v]) => v);
  const matching = entries.filter((entry) => chosen.every(([key, value]) => String(entry[key]) === value)
    && (!state.search || [entry.id, entry.detail, entry.reply, report.texts[entry.patch]].some(holds)));
  state.rows = matching.filter(VIEWS[state.view]).sort(ORDERS[state.order]);
  showSummary(state.rows);
  showChoices(matching);
  showBrowser();
}

const choose = (key, value) => update({ chosen: { ...state.chosen, [key]: value } });

function showSummary(rows) {
  const rewards = present(rows, "reward"), similarities = present(rows, "similarity");
  const groups = [...groupBy(rows.filter((row) => row.signal), (row) => row.group).values()].map(([first]) => first);
  const tile = (value, label) => h("div.tile", {}, h("b", {}, value), label);
  const tally = (items, key, tone) => [...groupBy(items, (item) => item[key])].sort((a, b) => b[1].length - a[1].length).map(([name, found]) =>
    bar(words(name), found.length / items.length, count(found.length), tone(name), () => choose(key, state.chosen[key] ? "" : name)));
  const judged = rows.filter((row) => row.role !== "drift" && toneOf(row.outcome) !== "fault");
  const solved = judged.filter((row) => toneOf(row.outcome) === "good");
  parts.tiles.replaceChildren();
  fill(parts.tiles, {}, [
    tile(count(rows.length), KIND[1]),
    solved.length > 0 && tile(percent(solved.length / judged.length), solved[0].outcome),
    rewards.length > 0 && tile(decimal(mean(rewards)), "mean reward"),
    groups.length > 0 && tile(percent(groups.filter(VIEWS["No signal"]).length / groups.length), "of groups have no signal"),
  ]);
  parts.summary.replaceChildren();
  fill(parts.summary, {}, [
    card("Outcomes", tally(rows, "outcome", toneOf)),
    rewards.length > 0 ? card("Rewards", histogram("Rewards", rewards)) : similarities.length > 0 && card("Similarity", histogram("Similarity", similarities)),
    groups.length > 0 && card("Groups", tally(groups, "signal", (name) => (name === "rewards differ" ? "good" : "warning")),
      h("p.muted", {}, "Replies to one prompt teach GRPO nothing if their rewards are all equal.")),
    report.kind === "run" && card("Attempts", [...groupBy(rows.flatMap((row) => row.steps ?? []).filter((step) => step.outcome), (step) => step.outcome)]
      .map(([name, found], _, all) => bar(name, found.length / all.flatMap(([, steps]) => steps).length, count(found.length), toneOf(name)))),
  ]);
}

const FILTERS = ["source", "outcome", "model", "role", "stage", "category", "round", "signal"]
  .map((key) => [key, [...new Set(entries.map((entry) => entry[key]))].filter((value) => value != null).map(String)])
  .filter(([, values]) => values.length > 1);

function menu(label, options, value, onchange) {
  const select = h("select", { "aria-label": label, onchange: () => onchange(select.value) },
    options.map(([key, text]) => h("option", { value: key }, text)));
  select.value = value;
  return select;
}

function showChoices(matching) {
  choices.replaceChildren(...Object.entries(VIEWS).filter(([, test]) => entries.some(test)).map(([name, test]) =>
    h("button", { "aria-pressed": String(name === state.view), onclick: () => update({ view: name }) },
      name, h("span.muted", {}, count(matching.filter(test).length)))));
  for (const select of parts.controls.querySelectorAll("select[name]")) select.value = state.chosen[select.name] ?? "";
}

function showBrowser() {
  const { rows, at } = state, first = at - (at % PAGE_ROWS), page = rows.slice(first, first + PAGE_ROWS);
  if (!rows.length) return parts.browser.replaceChildren(h("p.muted", {}, "Nothing matches."));
  const scrolled = parts.browser.querySelector(".rows")?.scrollTop ?? 0;
  const turn = (label, to) => h("button", { disabled: to < 0 || to >= rows.length, onclick: () => openRow(to) }, label);
  const list = h("div.rows", {}, page.map((row, offset) =>
    h("button.row", { "aria-current": String(first + offset === at), onclick: () => openRow(first + offset) },
      h("span.name", {}, row.id, " ", h("span.muted", {}, row.model)), badge(row.outcome), h("span.number", {}, decimal(row.reward ?? (row.steps && row.similarity))))));
  const pager = h("div.pager", {}, turn("Previous", first - PAGE_ROWS),
    h("span.muted", {}, `${count(first + 1)}–${count(first + page.length)} of ${count(rows.length)}`), turn("Next", first + PAGE_ROWS));
  parts.browser.replaceChildren(h("div.card.list", {}, list, pager), detailView(rows[at], report.texts));
  list.scrollTop = at === first ? 0 : scrolled;
}

function openRow(at) {
  if (at < 0 || at >= state.rows.length) return;
  state.at = at;
  showBrowser();
  parts.browser.querySelector('[aria-current="true"]').focus();
}

parts.browser.onkeydown = (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step || !event.target.matches(".row")) return;
  event.preventDefault();
  openRow(state.at + step);
};

fill(parts.controls, {}, [
  choices, search,
  FILTERS.map(([key, values]) => fill(
    menu(key, [["", `Any ${key}`], ...values.map((value) => [value, words(value)])], "", (value) => choose(key, value)), { name: key }, [])),
  report.kind !== "run" && menu("order", Object.keys(ORDERS).map((name) => [name, name]), state.order, (order) => update({ order })),
]);
document.title = `${report.name} · mendgym`;
fill(document.body, {}, [
  h("header", {}, h("div", {}, h("p.muted", {}, `mendgym · ${KIND[0]}`), h("h1", {}, report.name)), parts.tiles),
  report.total > entries.length && h("p.notice", {},
    `This is a sample: ${count(entries.length)} of ${count(report.total)} ${KIND[1]}. Only training curves cover them all.`),
  report.rounds.filter(({ kind }) => kind === "warning").map(({ round, message }) => h("p.notice", {}, `Round ${round}: ${message}`)),
  report.rounds.length > 0 && h("div.cards", { id: "curves" }, trainingCurves(report.rounds)),
  parts.summary, parts.controls, parts.browser,
]);
update({});
