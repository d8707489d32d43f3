// A reporter for Node's test runner that writes Jest's JSON format, for a run of one file.
import { writeFileSync } from "node:fs";
import { resolve } from "node:path";

export default async function* report(events) {
  const file = { name: "", message: "", assertionResults: [] };
  const titles = [];
  // Under --test-force-exit, the process ends before the events do.
  process.on("exit", () => writeFileSync(process.env.MENDGYM_REPORT, JSON.stringify({ testResults: [file] })));
  for await (const { type, data } of events) {
    if (type === "test:stderr") file.message += data.message;
    if (type === "test:start") titles[data.nesting] = data.name;
    if (type !== "test:pass" && type !== "test:fail") continue;

    const error = data.details.error;
    // A file that runs no test, or dies, is reported as if it were a test.
    if (data.nesting === 0 && resolve(data.name) === data.file) {
      if (error) file.status = "failed";
    } else if (data.details.type !== "suite" || (error && error.failureType !== "subtestsFailed")) {
      file.assertionResults.push({
        ancestorTitles: titles.slice(0, data.nesting),
        title: data.name,
        status: data.skip || data.todo ? "pending" : error ? "failed" : "passed",
        failureMessages: error ? [String(error.cause?.stack ?? error.message)] : [],
      });
    }
  }
}
