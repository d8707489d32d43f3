// Which model is better: rates over all tasks, by repository, and paired tests.

const rateText = ({ rate, interval }) => `${percent(rate)} (${interval.map(percent).join(" to ")})`;
const points = (share) => `${share < 0 ? "" : "+"}${(100 * share).toFixed(1)}`;

function table(headers, rows) {
  return h("div.table", {}, h("table", {},
    h("tr", {}, headers.map((header) => h("th", { scope: "col" }, header))),
    rows.map((cells) => h("tr", {}, cells.map((cell) => h("td", {}, cell))))));
}

function rateView(model) {
  const [low, high] = model.interval;
  return h("span.rate", {}, h("span.track", {},
    h("span.range", { style: { left: `${100 * low}%`, width: `${100 * (high - low)}%` } }),
    h("span.dot", { style: { left: `${100 * model.rate}%` } })), rateText(model));
}

function comparisonView({ models, pairs }, chooseModel) {
  const tested = models.filter((model) => model.tested), repos = Object.keys(tested[0]?.repositories ?? {});
  const verdict = (pair) => pair.p >= 0.05 ? "may be chance" : `${pair.first_better > pair.second_better ? pair.first : pair.second} is better`;
  return h("div.cards.wide", { id: "comparison" },
    card("Models", table(["Model", "Tasks", "Unanswered", "Mean reward", "Resolved (95% interval)"], models.map((model) => [
      h("button.link", { onclick: () => chooseModel(model.model) }, model.model), count(model.tasks),
      count(model.tasks - model.answered), decimal(model.mean_reward), model.tested ? rateView(model) : "not run",
    ])), h("p.muted", {}, "A task without an answer counts as not resolved.")),
    pairs.length > 0 && card("Paired on shared tasks", table(["Models", "Shared", "Better", "Worse", "Points (95% interval)", "p", ""],
      pairs.map((pair) => [
        `${pair.first} against ${pair.second}`, count(pair.shared), count(pair.first_better), count(pair.second_better),
        `${points(pair.difference)} (${pair.interval.map(points).join(" to ")})`, pair.p.toPrecision(2), verdict(pair),
      ]))),
    repos.length > 1 && card("By repository", table(["Repository", "Tasks", ...tested.map(({ model }) => model)],
      repos.map((repo) => [repo, count(tested[0].repositories[repo].tasks), ...tested.map((model) => rateText(model.repositories[repo]))]))));
}
