// A reporter for Jasmine that prints TAP.
module.exports = class {
  constructor() {
    this.titles = [];
    this.count = 0;
  }

  suiteStarted({ description }) {
    this.titles.push(description);
  }

  specDone({ description, status, failedExpectations }) {
    const directive = status === "passed" || status === "failed" ? "" : " # SKIP";
    this.point([...this.titles, description].join(" > ") + directive, failedExpectations);
  }

  suiteDone({ failedExpectations }) {
    if (failedExpectations.length) this.point(this.titles.join(" > "), failedExpectations);
    this.titles.pop();
  }

  jasmineDone({ failedExpectations = [] }) {
    failedExpectations.forEach(({ message }) => console.log(message));
    if (!failedExpectations.length) console.log(`\n1..${this.count}`);
  }

  point(title, failures) {
    console.log(`\n${failures.length ? "not ok" : "ok"} ${++this.count} - ${title.replace(/\n/g, " ")}`);
    for (const { message, stack } of failures) console.log(`${message}\n${stack}`.replace(/^/gm, "  "));
  }
};
