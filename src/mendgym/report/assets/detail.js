// All that is known about one reply.

const PARTS = {
  content: "how much of the gold's change is there", edit: "overlap of the tokens put in and taken out",
  result: "share of the gold's new lines", location: "how near the changes lie", focus: "below 1 for a sprawling patch",
  complete: "below 1 for what is missing of the gold's new lines",
  novelty: "how much is new, as against retyped", logic: "below 1 for another operator, negation, constant or order",
  sound: "far below 1 if the patch cannot run", best_match: "the best similarity to any patch that is known to pass",
  style: "likeness of the added text", fixed: "share of FAIL_TO_PASS that passes", kept: "share of PASS_TO_PASS that passes",
};

const OPEN_FAILURES = 5, MOST_OTHERS = 32;
const block = (title, ...children) => h("div.block", {}, h("h3", {}, title), children);
const verbatim = (text) => h("pre", {}, text);
const folded = (title, text) => text && h("details", {}, h("summary", {}, title), verbatim(text));

function turnView({ facts, prompt, reply, calls, outputs }) {
  return h("li", {}, facts && h("p.muted", {}, facts), folded("Prompt", prompt), reply && h("pre.said", {}, reply),
    calls.map(([tool, ...given]) => h("pre.said", {}, h("b", {}, tool), " ", given.join("\n"))),
    outputs.map((output) => h("pre.output", {}, output)));
}

function stepView(step) {
  const title = step.kind === "tests" ? `Generated tests ${step.number + 1}` : `Attempt ${step.number + 1}`;
  const strategy = step.strategy && step.strategy !== "first" && h("span.muted", {}, step.strategy);
  return h("li", {}, h("h3", {}, title, step.outcome && badge(step.outcome), strategy),
    step.turns && h("details", { open: true }, h("summary", {}, `Turns: ${step.turns.length}, ${words(step.ending ?? "unfinished")}`),
      h("ol.turns", {}, step.turns.map(turnView))),
    folded("What the harness printed", step.printed),
    step.patch ? diffView(step.patch) : !step.turns && verbatim(step.reply || "(no reply)"),
    step.feedback && h("pre.feedback", {}, step.feedback));
}

function failuresView({ failures = [], failed }) {
  const views = failures.map(({ id, status, message }) => block(`${id}: ${status}`, message && verbatim(message)));
  const more = (failed ?? 0) - Math.min(OPEN_FAILURES, views.length), dropped = (failed ?? 0) - views.length;
  return [views.slice(0, OPEN_FAILURES), more > 0 && h("details.more", {},
    h("summary", {}, `${count(more)} more ${more === 1 ? "test" : "tests"} did not pass`), views.slice(OPEN_FAILURES),
    dropped > 0 && h("p.muted", {}, `Not kept in this report: ${count(dropped)}.`))];
}

function othersView(entry, replies, open) {
  const shown = replies.slice(0, MOST_OTHERS);
  return replies.length > 1 && h("div.others", { role: "group", "aria-label": "Replies to this task" }, shown.map((other, at) =>
    h("button", { "aria-pressed": String(other === entry), "data-key": `other ${other.number}`, onclick: () => open(other) },
      other.model ?? other.source ?? `Reply ${at + 1}`, " ", badge(other.outcome), " ", other.reward != null && decimal(other.reward))),
    replies.length > shown.length && h("span.muted", {}, `and ${count(replies.length - shown.length)} more`));
}

function detailView(entry, texts, replies, open, { isListed }) {
  const [patch, gold, prompt, output] = ["patch", "gold", "prompt", "output"].map((key) => texts[entry[key] ?? 0]);
  const facts = [
    entry.model, entry.role, entry.round != null && `round ${entry.round}`, entry.stage, entry.category && words(entry.category),
    entry.reward != null && `reward ${decimal(entry.reward)}`, entry.similarity != null && `similarity ${decimal(entry.similarity)}`,
    entry.audit && `audit ${entry.audit}`,
  ];
  const parts = Object.entries(entry.parts ?? {}).map(([name, value]) =>
    fill(bar(name, value, decimal(value), "neutral"), { title: PARTS[name] }, []));
  return h("article.card", { id: "detail" },
    h("h2", {}, entry.id, badge(entry.outcome)),
    h("p.muted", {}, facts.filter(Boolean).join(" · ")),
    othersView(entry, replies, open),
    !isListed && h("p.muted", {}, "The filters hide this reply from the list."),
    STANDINGS[entry.standing] && h("p.muted", {}, STANDINGS[entry.standing]),
    entry.suspect && h("p.notice", {}, entry.suspect),
    entry.detail && h("p.detail", {}, entry.detail),
    h("div.beside", {},
      patch ? block(entry.steps ? "Best patch" : "Model's patch", diffView(patch)) : !entry.steps && block("Reply", verbatim(entry.reply || "(none)")),
      gold && block("Gold patch", diffView(gold))),
    parts.length > 0 && block("Parts of the reward", h("div.parts", {}, parts)),
    entry.violations && block("Guard", h("ul", {}, entry.violations.map((violation) => h("li", {}, violation)))),
    entry.repairs && block("Repairs", h("ul", {}, entry.repairs.map(({ kind, path, detail }) =>
      h("li", {}, h("b", {}, words(kind)), " ", [path, detail].filter(Boolean).join(": "))))),
    failuresView(entry),
    entry.steps && h("ol.steps", {}, entry.steps.map(stepView)),
    folded("Test output", output), folded("Whole reply", patch && entry.reply), folded("Prompt", prompt));
}
