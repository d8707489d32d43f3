// A reporter for Mocha that writes Jest's JSON format.
const { writeFileSync } = require("fs");

// Not a reporter option, since the project's settings can set those too.
const output = process.env.MENDGYM_REPORT;

function neverBail(suite) {
  suite.bail(false);
  suite.suites.forEach(neverBail);
}

module.exports = function (runner) {
  const files = new Map();

  const record = (status) => (test, error) => {
    const ancestorTitles = [];
    let name = test.file;
    for (let suite = test.parent; suite; suite = suite.parent) {
      ancestorTitles.unshift(suite.title);
      name = name || suite.file;
    }
    const failureMessages = error ? [String(error.stack || error.message || error)] : [];
    if (!files.has(name)) files.set(name, { name: name || "", assertionResults: [] });
    files.get(name).assertionResults.push({ ancestorTitles, title: test.title, status, failureMessages });
  };

  runner.on("start", () => neverBail(runner.suite));
  runner.on("pass", record("passed"));
  runner.on("fail", record("failed"));
  runner.on("pending", record("pending"));
  runner.on("end", () => writeFileSync(output, JSON.stringify({ testResults: [...files.values()] })));
};
