// Building elements. Every string becomes a text node, so nothing that a model wrote is ever read as markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else if (name === "style") Object.assign(node.style, value);
    else if (value !== false && value != null) node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child || child === 0) node.append(child);
  return node;
}

// "div.card.wide" is a div with two classes.
function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElement(tag), { class: classes.join(" ") || null, ...attributes }, children);
}

function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

const count = (value) => value.toLocaleString("en");
const counted = (size, one, many = `${one}s`) => `${count(size)} ${size === 1 ? one : many}`;
const decimal = (value) => (typeof value === "number" ? value.toFixed(2) : "–");
const percent = (share) => `${(100 * share).toFixed(share > 0 && share < 0.1 ? 1 : 0)}%`;
const mean = (values) => (values.length ? values.reduce((sum, value) => sum + value, 0) / values.length : null);
const words = (name) => String(name).replaceAll("_", " ");

function groupBy(items, key) {
  const groups = new Map();
  for (const item of items) groups.get(key(item))?.push(item) ?? groups.set(key(item), [item]);
  return groups;
}

const TONES = {
  good: ["resolved", "solved", "valid"],
  neutral: ["scored", "unverified", "abstained", "unfinished", "gave_up"],
  warning: ["unresolved", "failing", "diverged", "timed_out", "out_of_attempts", "out_of_tokens", "does_not_break"],
  fault: ["bad_input", "error"],
};
const STANDINGS = {
  untested: "Untested: no test has shown whether it works, so no rate counts it.",
  unscored: "Unscored: the data or mendgym failed, so no rate or mean counts it.",
};
const toneOf = (outcome) => Object.keys(TONES).find((tone) => TONES[tone].includes(outcome)) ?? "bad";
const badge = (outcome) => h(`span.badge.${toneOf(outcome)}`, {}, words(outcome));
const card = (title, ...children) => h("section.card", {}, h("h2", {}, title), children);
