// Bars, histograms and curves.

const WIDTH = 420, HEIGHT = 170, LEFT = 42, RIGHT = 12, TOP = 8, BOTTOM = 22, BINS = 20, COLOURS = 8;
const DASHES = ["none", "7 3", "2 3", "9 3 2 3"];

function bar(label, share, text, tone, onclick) {
  const track = h("span.track", {}, h(`span.filled.${tone}`, { style: { width: `${100 * Math.min(1, share)}%` } }));
  return h(onclick ? "button.bar" : "div.bar", { onclick }, h("span", {}, label), track, h("span.number", {}, text));
}

function extent(values, low, high) {
  return values.reduce(([least, most], value) => [Math.min(least, value), Math.max(most, value)], [low, high]);
}

// Returns the picture, and the functions that place a value in it.
function axes(label, [xLow, xHigh], [yLow, yHigh], xText, yText) {
  const x = (value) => LEFT + ((value - xLow) / (xHigh - xLow)) * (WIDTH - LEFT - RIGHT);
  const y = (value) => HEIGHT - BOTTOM - ((value - yLow) / (yHigh - yLow)) * (HEIGHT - TOP - BOTTOM);
  const ticks = (low, high) => [low, (low + high) / 2, high];
  const picture = svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": label },
    ticks(yLow, yHigh).map((value) => [
      svg("line", { x1: LEFT, x2: WIDTH - RIGHT, y1: y(value), y2: y(value) }),
      svg("text", { x: LEFT - 6, y: y(value) + 4, "text-anchor": "end" }, yText(value)),
    ]),
    ticks(xLow, xHigh).map((value) => svg("text", { x: x(value), y: HEIGHT - 5, "text-anchor": "middle" }, xText(value))));
  return { picture, x, y };
}

const evenAbove = (value) => Math.max(2, 2 * Math.ceil(value / 2));

function histogram(label, values) {
  const [low, high] = extent(values, 0, 1), step = (high - low) / BINS, counts = Array(BINS).fill(0);
  for (const value of values) counts[Math.min(BINS - 1, Math.floor((value - low) / step + 1e-9))]++;
  const { picture, x, y } = axes(label, [low, high], [0, evenAbove(Math.max(...counts))], decimal, count);
  return fill(picture, {}, counts.map((size, at) => {
    const from = low + at * step;
    return svg("rect", { x: x(from) + 1, width: x(low + step) - LEFT - 2, y: y(size), height: y(0) - y(size), rx: 2 },
      svg("title", {}, `${decimal(from)} to ${decimal(from + step)}: ${count(size)}`));
  }));
}

// Round limits just outside the values, an even number of steps apart so that the middle is round too.
function fitted(values, isShare) {
  const [least, most] = extent(values, Infinity, -Infinity), wanted = Math.max(most - least, 0.04) / 4;
  const step = [0.01, 0.02, 0.05, 0.1, 0.25, 0.5].find((size) => size >= wanted) ?? Math.ceil(wanted);
  const low = Math.floor(least / step + 1e-9), steps = evenAbove(Math.ceil(most / step - 1e-9) - low);
  const over = isShare ? Math.max(0, (low + steps) * step - 1) : 0;
  return [low * step - over, (low + steps) * step - over];
}

// Each of `series` has a name and points of [round, value]. Training figures are noisy, so their line is a running mean.
function curves(title, series, { isShare = true, smooth = true, note } = {}) {
  series = series.filter(({ points }) => points.length);
  if (!series.length) return null;
  const every = series.flatMap(({ points }) => points), text = isShare ? percent : decimal;
  const lastRound = evenAbove(extent(every.map(([round]) => round), 0, 1)[1]);
  const { picture, x, y } = axes(title, [0, lastRound], fitted(every.map(([, value]) => value), isShare), count, text);
  const span = smooth ? Math.max(1, Math.round(lastRound / 10)) : 1;
  // Later lines are thinner and dashed otherwise, so that one shows through another that has the same values.
  const lines = series.map(({ name, points }, at) => {
    const means = points.map(([round], end) => [round, mean(points.slice(Math.max(0, end + 1 - span), end + 1).map(([, v]) => v))]);
    const size = 1 + (series.length - 1 - at) / Math.max(2, series.length - 1);
    return svg("g", { class: `series c${at % COLOURS}` },
      svg("polyline", { points: means.map(([round, value]) => `${x(round)},${y(value)}`).join(" "), "stroke-width": 1.4 * size, "stroke-dasharray": DASHES[at % DASHES.length] }),
      points.map(([round, value]) => svg("circle", { cx: x(round), cy: y(value), r: (span > 1 ? 1.2 : 2) * size, class: span > 1 && "faint" },
        svg("title", {}, `${name}, round ${round}: ${text(value)}`))));
  });
  const keys = series.map(({ name }, at) => h("button", { "aria-pressed": "false", title: "Show only this line", onclick: () => {
    const isAlone = keys[at].getAttribute("aria-pressed") === "false";
    keys.forEach((key, other) => key.setAttribute("aria-pressed", String(isAlone && other === at)));
    lines.forEach((line, other) => line.classList.toggle("dimmed", isAlone && other !== at));
  } }, h(`span.c${at % COLOURS}`, {}, name)));
  return card(title, fill(picture, {}, lines), h("div.legend", {}, keys), note && h("p.muted.small", {}, note),
    span > 1 && h("p.muted.small", {}, `Each line is a running mean over ${span} rounds, and each dot one round.`));
}

// A log lists only the outcomes that occurred. Wherever tests ran, no figure for cheating means that there was none.
function withCheating(event) {
  const tested = Object.keys(event.metrics).filter((key) => /^[^/]+\/resolved$/.test(key)).map((key) => key.split("/")[0]);
  const none = Object.fromEntries(tested.map((name) => [`${name}/outcome/cheated`, 0]));
  return { ...event, metrics: { ...none, ...event.metrics } };
}

function trainingCurves(events) {
  const ofKind = (wanted) => events.filter(({ kind }) => kind === wanted), rounds = ofKind("round");
  // The base model and the warm start are both round 0, and GRPO begins from the later one.
  const evaluations = [...new Map(ofKind("evaluation").map((e) => [e.round, e])).values()].map(withCheating);
  const line = (source, name, key) => ({
    name, points: source.filter(({ metrics }) => metrics[key] != null).map(({ round, metrics }) => [round, metrics[key]]),
  });
  const matching = (source, pattern) => [...new Set(source.flatMap(({ metrics }) => Object.keys(metrics)))].sort()
    .filter((key) => pattern.test(key)).map((key) => line(source, words(key.match(pattern).slice(1).filter(Boolean).join(" ")), key));
  return [
    curves("Mean reward by role", matching(rounds, /^(\w+)\/reward$/), { isShare: false }),
    curves("Repair agent", matching(rounds, /^repair\/(applied|resolved|no_signal)$/),
      { note: "Shares of each round's replies. No signal is a share of its groups." }),
    curves("Drift generator", matching(rounds, /^drift\/(valid|distinct|no_signal)$/)),
    curves("Solve rate by category", matching(rounds, /^repair\/resolved\/(?!(?:tasks|real|self-play|retry|revisit)$)(.+)$/)),
    curves("Solve rate by source", matching(rounds, /^repair\/resolved\/(tasks|real|self-play|retry|revisit)$/)),
    curves("Held out: share of replies", matching(evaluations, /^([^/]+)\/(?:(resolved|valid)|outcome\/(cheated))$/), { smooth: false }),
    curves("Held out: mean reward", matching(evaluations, /^([^/]+)\/(reward)$/), { isShare: false, smooth: false }),
  ];
}
