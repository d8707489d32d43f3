// Which model is better: rates and rewards, in all and by repository, and paired tests.

const withInterval = (value, interval, text) => `${text(value)} (${interval.map(text).join(" to ")})`;
const signed = (value, digits) => `${value < 0 ? "" : "+"}${value.toFixed(digits)}`;
const GAP_TEXTS = { resolved: (share) => signed(100 * share, 1), reward: (gap) => signed(gap, 3) };
const GAP_HEADERS = { resolved: "Points of tasks resolved (95% interval)", reward: "Difference in reward (95% interval)" };

function rateText({ rate, interval, untested }) {
  if (rate == null) return untested ? "untested" : "–";
  return withInterval(rate, interval, percent);
}

const rewardText = (found) => (found.mean_reward == null ? "–" : withInterval(found.mean_reward, found.reward_interval, decimal));

function table(headers, rows) {
  return h("div.table", {}, h("table", {},
    h("tr", {}, headers.map((header) => h("th", { scope: "col" }, header))),
    rows.map((cells) => h("tr", {}, cells.map((cell) => h("td", {}, cell))))));
}

// A value and its interval, on a track from `least` to `most`.
function intervalView(value, [low, high], [least, most], text) {
  const share = (length) => `${(100 * length) / (most - least)}%`;
  return h("span.rate", {}, h("span.track", {},
    h("span.range", { style: { left: share(low - least), width: share(high - low) } }),
    h("span.dot", { style: { left: share(value - least) } })), text);
}

// A cohort's models have rewards of one kind, on the same tasks.
function cohortView(models, modelLink, namesVersion) {
  const { tested, shared, reward_version: version } = models[0];
  const rewardRange = extent(models.flatMap((model) => model.reward_interval ?? []), 0, 1);
  const columns = [
    ["Model", (model) => modelLink(model.model)],
    ["Tasks", (model) => count(model.tasks)],
    ["Unanswered", (model) => count(model.tasks - model.answered)],
    ["Unscored", (model) => count(model.unscored)],
  ];
  const reward = namesVersion ? `Reward (version ${version})` : "Reward";
  const aboutReward = `${reward} is the mean over ${counted(shared, models.length > 1 ? "shared task" : "task")}.`;
  let caption = "No reply to these tasks was scored.";
  if (shared && tested) {
    if (models.some((model) => model.untested)) columns.push(["Untested", (model) => count(model.untested)]);
    columns.push(["Mean reward", (model) => decimal(model.mean_reward)]);
    columns.push(["Tasks resolved (95% interval)", (model) => intervalView(model.rate, model.interval, [0, 1], rateText(model))]);
    caption = `Resolved is a share of tasks. An unanswered task counts as failed, and an unscored or untested one is left out. ${aboutReward}`;
  } else if (shared) {
    columns.push(["Mean reward (95% interval)", (model) => intervalView(model.mean_reward, model.reward_interval, rewardRange, rewardText(model))]);
    caption = `No tests were run. ${aboutReward}`;
  }
  if (models.some((model) => model.mean_tokens != null)) {
    columns.push(["Tokens a task", (model) => (model.mean_tokens == null ? "–" : count(Math.round(model.mean_tokens)))]);
  }
  return card("Models",
    table(columns.map(([header]) => header), models.map((model) => columns.map(([, cell]) => cell(model)))), h("p.muted", {}, caption));
}

function pairsView(measure, pairs) {
  return card("Paired on shared tasks", table(["Models", "Shared", "Better", "Worse", GAP_HEADERS[measure], "p", ""],
    pairs.map((pair) => [
      `${pair.first} against ${pair.second}`, count(pair.shared), count(pair.first_better), count(pair.second_better),
      withInterval(pair.difference, pair.interval, GAP_TEXTS[measure]), pair.p.toPrecision(2), pair.verdict,
    ])));
}

function repositoriesView(models) {
  const { tested, shared, repositories } = models[0], repos = Object.keys(repositories);
  if (!shared || repos.length < 2) return null;
  const [title, tasksHeader, tasksKey, text] = tested
    ? ["Tasks resolved by repository", "Tasks", "tasks", rateText]
    : ["Mean reward by repository", "Shared tasks", "shared", rewardText];
  return card(title, table(["Repository", tasksHeader, ...models.map(({ model }) => model)],
    repos.map((repo) => [repo, count(repositories[repo][tasksKey]), ...models.map((model) => text(model.repositories[repo]))])));
}

function comparisonView({ models, cohorts, pairs, warnings }, modelLink) {
  const members = cohorts.map((names) => models.filter(({ model }) => names.includes(model)));
  return h("div.cards.wide", { id: "comparison" },
    members.map((cohort) => cohortView(cohort, modelLink, warnings.length > 0)),
    [...groupBy(pairs, (pair) => pair.measure)].map(([measure, found]) => pairsView(measure, found)),
    members.map(repositoriesView));
}
