// Makes uvu print TAP. It has no reporters: it notes a test's name in the suite's state, and then writes one mark.
const write = process.stdout.write.bind(process.stdout);
let current = "";
let waiting = [];
let count = 0;
let hasEnded = false;

const names = new WeakMap();
Object.defineProperty(Object.prototype, "__test__", {
  get() {
    return names.get(this);
  },
  set(name) {
    names.set(this, name);
    current = name && [this.__suite__, name].filter(Boolean).join(" > ").replace(/\n/g, " ");
  },
});

// The reasons for a suite's failures come together, after its last mark.
function report(reasons) {
  const blocks = reasons.split(/(?=^ +FAIL )/m).filter((block) => /^ +FAIL /.test(block));
  for (const { title, hasPassed } of waiting) {
    write(`\n${hasPassed ? "ok" : "not ok"} ${++count} - ${title}\n`);
    if (!hasPassed) write((blocks.shift() || "").replace(/^/gm, "  ") + "\n");
  }
  waiting = [];
}

process.stdout.write = (text, ...rest) => {
  const plain = typeof text === "string" ? text.replace(/\x1b\[[\d;]*m/g, "") : "";
  if (current && (plain === "• " || plain === "✘ ")) {
    waiting.push({ title: current, hasPassed: plain === "• " });
    current = "";
  } else if (/^\n? +FAIL /.test(plain)) {
    report(plain);
  } else {
    hasEnded = hasEnded || /^\n +Duration: /.test(plain);
    return write(text, ...rest);
  }
  return true;
};

process.on("exit", () => {
  report("");
  if (hasEnded) write(`\n1..${count}\n`);
});
