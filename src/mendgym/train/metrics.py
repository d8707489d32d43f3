"""The figures of a round or an evaluation, and the signs of collapse in them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from statistics import fmean

from mendgym.train.groups import Group
from mendgym.verdict import Verdict, was_applied

Metrics = dict[str, float]

WINDOW = 5  # rounds that must all look bad before a warning
_SIGNS = (
    ("repair/no_signal", 0.9, 1.0, "the repair agent's groups carry almost no signal"),
    ("drift/no_signal", 0.9, 1.0, "the generator's groups carry almost no signal"),
    ("drift/valid", 0.0, 0.05, "the generator makes almost no valid proposal; try a larger warm start"),
    ("repair/applied", 0.0, 0.05, "almost no patch applies; try a larger warm start, or more reply_tokens"),
    ("drift/commonest", 0.8, 1.0, "the generator has collapsed to one proposal"),
    ("repair/outcome/abstained", 0.8, 1.0, "the repair agent has collapsed to an empty diff"),
)


def repair_metrics(groups: Sequence[Group], *, tested: bool = True) -> Metrics:
    """Rates leave out unscored samples. Where no test is run, there is no repair rate."""
    scored = [sample for group in groups for sample in group.scored]
    metrics = _common(groups) | _means(
        applied=(was_applied(Verdict.from_row(sample.facts)) for sample in scored),
        similarity=(sample.facts["similarity"] for sample in scored),
    )
    rates = defaultdict(list)
    for group in groups:
        if tested and group.task and group.task.fail_to_pass and group.solve_rate is not None:
            for key in ("resolved", f"resolved/{group.source}", f"resolved/{group.category}"):
                rates[key].append(group.solve_rate)
    return metrics | _means(**{key: values for key, values in rates.items() if key != "resolved/"})


def drift_metrics(groups: Sequence[Group]) -> Metrics:
    judged = [sample for group in groups for sample in group.samples if sample.outcome != "error"]
    proposals = Counter(sample.facts["proposal"] for sample in judged if sample.outcome == "valid")
    metrics = _common(groups) | _means(valid=(sample.outcome == "valid" for sample in judged))
    if proposals:
        metrics["distinct"] = len(proposals) / proposals.total()
    if proposals.total() > 2:  # of one or two, the commonest is no sign of anything
        metrics["commonest"] = max(proposals.values()) / proposals.total()
    return metrics


def _common(groups: Sequence[Group]) -> Metrics:
    samples = [sample for group in groups for sample in group.samples]
    outcomes = Counter(sample.outcome for sample in samples)
    return {
        "samples": len(samples),
        **_means(
            reward=(sample.reward for sample in samples if sample.reward is not None),
            unscored=(sample.reward is None for sample in samples),
            no_signal=(not group.has_signal for group in groups if len(group.samples) > 1),
            reply_tokens=(len(turn.reply_ids or ()) for sample in samples for turn in sample.trajectory.turns),
            turns=(len(sample.trajectory.turns) for sample in samples),
            out_of_context=(sample.trajectory.ending == "out_of_context" for sample in samples),
        ),
        **{f"outcome/{outcome}": count / len(samples) for outcome, count in sorted(outcomes.items())},
    }


def _means(**series: Iterable[float]) -> Metrics:
    return {name: fmean(values) for name, found in series.items() if (values := list(found))}


def prefixed(prefix: str, metrics: Mapping[str, float]) -> Metrics:
    return {f"{prefix}/{name}": round(value, 6) for name, value in metrics.items()}


def warnings(history: Sequence[Mapping[str, float]]) -> Iterator[str]:
    """What has now been wrong for `WINDOW` rounds in a row, and was not before."""
    for name, least, most, message in _SIGNS:
        bad = [least <= metrics.get(name, -1) <= most for metrics in history[-WINDOW - 1 :]]
        streak = len(list(takewhile(bool, reversed(bad))))
        if streak == WINDOW:
            yield f"For {WINDOW} rounds, {message}."
