// A unified diff with its lines, its changed words and the commonest syntax marked.

const MOST_LINES = 2000, MOST_MARKED_CHARS = 1000;
const SYNTAX = new RegExp([
  /("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')/, /(#.*|^\s*\/\/.*)/, /\b(\d[\w.]*)/,
  /\b(and|as|assert|async|await|break|case|class|const|continue|def|elif|else|except|finally|fn|for|from|func|function|if|import|in|is|lambda|let|new|not|or|pass|raise|return|try|var|while|with|yield|None|True|False|null|true|false)\b/,
].map((pattern) => pattern.source).join("|"), "g");
const TOKEN_KINDS = ["string", "comment", "literal", "keyword"];

// The part of `text` between what it shares with `other` at both ends, widened to whole words.
function changedSpan(text, other) {
  let start = 0, end = 0;
  const most = Math.min(text.length, other.length), isWord = (at) => /\w/.test(text[at] ?? "");
  while (start < most && text[start] === other[start]) start++;
  while (end < most - start && text.at(-1 - end) === other.at(-1 - end)) end++;
  end = text.length - end;
  while (isWord(start - 1) && (isWord(start) || /\w/.test(other[start] ?? ""))) start--;
  while (isWord(end - 1) && isWord(end)) end++;
  return text.slice(0, start).trim() || text.slice(end).trim() ? [start, end] : [0, 0];
}

function highlighted(text, other) {
  if (text.length > MOST_MARKED_CHARS) return text;
  const [start, end] = other == null ? [0, 0] : changedSpan(text, other);
  const tokens = [...text.matchAll(SYNTAX)].map((match) => ({
    from: match.index, to: match.index + match[0].length, kind: TOKEN_KINDS[match.slice(1).findIndex(Boolean)],
  }));
  const cuts = [...new Set([0, start, end, text.length, ...tokens.flatMap(({ from, to }) => [from, to])])].sort((a, b) => a - b);
  return cuts.slice(1).map((to, at) => {
    const from = cuts[at], kind = tokens.find((token) => token.from <= from && from < token.to)?.kind;
    return h(start <= from && from < end ? "mark" : "span", { class: kind }, text.slice(from, to));
  });
}

function diffView(diff) {
  const all = diff.replace(/\n$/, "").split("\n"), lines = all.slice(0, MOST_LINES);
  const opensFile = (at) => lines[at]?.startsWith("--- ") && lines[at + 1]?.startsWith("+++ ");
  const kinds = lines.map((line, at) =>
    opensFile(at) || opensFile(at - 1) || /^[a-z]/.test(line) ? "file" : { "+": "added", "-": "removed", "@": "hunk" }[line[0]] ?? "kept");
  const twins = new Map();
  for (const run of kinds.map((kind) => kind[0]).join("").matchAll(/(r+)(a+)/g)) {
    if (run[1].length !== run[2].length) continue;
    for (let at = run.index; at < run.index + run[1].length; at++) twins.set(at, at + run[1].length).set(at + run[1].length, at);
  }
  const shown = lines.map((line, at) => {
    if (/^(diff --git|index) /.test(line) && lines.slice(at, at + 5).some((_, ahead) => opensFile(at + ahead))) return null;
    if (kinds[at] === "file" || kinds[at] === "hunk") return h(`div.${kinds[at]}`, {}, line);
    return h(`div.${kinds[at]}`, {}, h("span.sign", {}, line[0] ?? " "), highlighted(line.slice(1), lines[twins.get(at)]?.slice(1)));
  });
  return h("div.diff", {}, shown, all.length > MOST_LINES && h("div.hunk", {}, `${count(all.length - MOST_LINES)} more lines`));
}
