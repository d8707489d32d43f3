// A reporter for Mocha that writes Jest's JSON format.
const { writeFileSync } = require("fs");

module.exports = function (runner, { reporterOptions }) {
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

  runner.on("pass", record("passed"));
  runner.on("fail", record("failed"));
  runner.on("pending", record("pending"));
  runner.on("end", () => writeFileSync(reporterOptions.output, JSON.stringify({ testResults: [...files.values()] })));
};
