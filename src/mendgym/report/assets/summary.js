// The figures at the top of the page. Each says what it is a share or a mean of.

const tile = (value, label, title) => h("div.tile", { title }, h("b", {}, value), label);
const withStanding = (rows, ...standings) => rows.filter((row) => standings.includes(row.standing));

// Untested and unscored rows have neither passed nor failed, so a rate leaves them out.
function rateTile(rows, label, title) {
  const decided = withStanding(rows, "passed", "failed").length;
  return decided > 0 && tile(percent(withStanding(rows, "passed").length / decided), label(decided), title);
}

function standingTile(rows, standing) {
  const found = withStanding(rows, standing).length;
  return found > 0 && tile(count(found), standing, STANDINGS[standing]);
}

// A solver's checks are not the hidden tests, so the two never share a rate.
function standingTiles(rows) {
  return [
    rateTile(rows.filter((row) => !row.steps), (size) => `of ${counted(size, "tested reply", "tested replies")} resolved`),
    rateTile(rows.filter((row) => row.steps), (size) => `of ${counted(size, "checked task")} solved`, "By the solver's own checks, not the hidden tests."),
    standingTile(rows, "untested"),
    standingTile(rows, "unscored"),
  ];
}

function scaleName({ scale }) {
  if (!scale) return "in training";
  const [isTested, version] = scale;
  return `version ${version} ${isTested ? "with" : "without"} tests`;
}

// Rewards that were made in different ways get a mean each.
function rewardTiles(rows) {
  const byScale = groupBy(rows.filter((row) => row.reward != null), scaleName);
  return [...byScale].map(([name, found]) =>
    tile(decimal(mean(found.map((row) => row.reward))), byScale.size > 1 ? `mean reward, ${name}` : "mean reward", "The mean over replies."));
}
