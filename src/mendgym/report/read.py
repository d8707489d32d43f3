"""Read any of the three sources into what the page shows: groups of replies that answer one prompt."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from mendgym.errors import DataError
from mendgym.formats.inferred import feedback_sent, with_run_column
from mendgym.formats.versions import RUN, SCORE, TRAIN
from mendgym.grade.grader import Grader
from mendgym.report.turns import harness_turns, own_turn
from mendgym.runs.output import LOG_NAME
from mendgym.runs.scoring import read_score_rows
from mendgym.runs.standing import TESTED_OUTCOMES, Scale, Standing, standing_of
from mendgym.solve.log import RelayedTurns, read_events
from mendgym.sources.rows import read_rows
from mendgym.sources.taskstore import TaskStore
from mendgym.train.log import read_log

Entry = dict[str, Any]
"""One reply. `group` names the replies that it is compared with, and the other keys are those of a score row."""

_SHOWN = (
    *("outcome", "similarity", "reward", "detail", "parts", "repairs", "violations", "audit", "suspicions"),
    *("patch", "gold", "reply", "output"),
)
_FORMATS = {"score": SCORE, "run": RUN, "train": TRAIN}
_KEPT_FAILURES = 30
_SOLVER_FAILURES = ("repeating", "out_of_attempts", "out_of_tokens")
_STAGES = {"training": "training", "base": "held out, base model", "warm_start": "held out, warm start"}


@dataclass
class Report:
    kind: str
    name: str
    total: int = 0
    entries: list[Entry] = field(default_factory=list)
    """All of them, or a sample of whole groups."""
    rounds: list[dict[str, Any]] = field(default_factory=list)
    """A training run's figures and warnings."""
    comparison: dict[str, Any] | None = None
    warnings: list[str] = field(default_factory=list)
    """About scores that cannot be compared."""


def read_report(source: Path, tasks: TaskStore | None, max_rows: int) -> Report:
    """`tasks` gives the gold patches that the source does not hold."""
    path = source / LOG_NAME if source.is_dir() else source
    first = next(read_rows(path), None)
    kind = next((kind for kind, stored in _FORMATS.items() if first and stored.has_stamped(first.values)), None)
    if not kind:
        raise DataError(f"{path} holds neither scores, nor a solver run, nor a training run.")
    entries = partial(_READERS[kind], path)
    report = Report(kind, source.resolve().name, sum(1 for _ in entries()))
    share = max_rows / max(1, report.total)
    for entry in entries():
        if share >= 1 or (_draw(entry["group"]) < share and len(report.entries) < max_rows):
            report.entries.append(_with_gold(entry, tasks) if tasks else entry)
    if report.total and not report.entries:  # a few groups, each larger than the limit
        report.entries = [entry for _, entry in zip(range(max_rows), entries(), strict=False)]
    if kind == "train":
        _add_standings(report.entries)
        report.rounds = [event for event in read_log(path) if event["kind"] in ("round", "evaluation", "warning")]
    return report


def merged(reports: Sequence[Report]) -> Report:
    """Side by side. Replies from different sources are in different groups."""
    if len(reports) == 1:
        return reports[0]
    kinds = {report.kind for report in reports}
    entries = [
        entry | {"source": r.name, "group": f"{at} {entry['group']}", "model": entry.get("model") or _stem(r)}
        for at, r in enumerate(reports)
        for entry in r.entries
    ]
    rounds = next((report.rounds for report in reports if report.rounds), [])
    name, total = ", ".join(report.name for report in reports), sum(report.total for report in reports)
    return Report(kinds.pop() if len(kinds) == 1 else "several", name, total, entries, rounds)


def _stem(report: Report) -> str:
    """As a comparison names a model that its scores do not."""
    return Path(report.name).stem if report.kind == "score" else ""


def _draw(group: str) -> float:
    return int.from_bytes(hashlib.sha256(ascii(group).encode()).digest()[:4]) / 2**32


def _with_gold(entry: Entry, tasks: TaskStore) -> Entry:
    if tasks.fault(entry["id"]):
        return entry
    task = tasks[entry["id"]]
    if "similarity" not in entry and entry.get("patch"):
        verdict = Grader(run=False).grade(task, entry["patch"])
        entry |= {"similarity": verdict.similarity, "parts": dict(verdict.parts)}
    return entry | {"gold": task.gold}


def _verdict(row: Mapping[str, Any]) -> Entry:
    failures = [result for result in row.get("results") or () if result["status"] not in ("passed", "not_run")]
    counted = {"failures": failures[:_KEPT_FAILURES], "failed": row.get("failed", len(failures))}
    return {name: row[name] for name in _SHOWN if name in row} | counted


def _scores(path: Path) -> Iterator[Entry]:
    for entry in with_run_column(read_score_rows(path, _score)):
        yield {**entry, "standing": standing_of(entry), "scale": Scale.of(entry)}


def _score(row: Mapping[str, Any]) -> Entry:
    name = str(row["instance_id"])
    entry = {"id": name, "group": name, "model": row.get("model_name_or_path"), "repo": row.get("repo")}
    entry |= {"run": row.get("run"), "reward_version": row["reward_version"]}
    return entry | {"outcome": row["outcome"], **_verdict(row)}


def _attempts(path: Path) -> Iterator[Entry]:
    """Tasks run side by side, so their events are mixed. Each task's are gathered until its result."""
    steps: dict[str, list[Entry]] = defaultdict(list)
    replies: dict[str, dict[int, list[str]]] = defaultdict(dict)
    turns: dict[str, list[Entry]] = defaultdict(list)
    printed: dict[str, str] = {}
    paused: dict[str, Entry] = {}
    settings: Entry = {}
    relayed = RelayedTurns()
    for event in read_events(path):
        name, kind = event["instance_id"], event["kind"]
        if kind == "settings":
            settings = event
        elif kind == "call":
            paused.pop(name, None)
            replies[name][event["number"]] = [completion["text"] for completion in event["completions"]]
        elif kind == "turn":
            turns[name].append(own_turn(event["said"]))
        elif kind == "relayed":
            relayed.add(event)
        elif kind == "episode":
            turns[name], printed[name] = harness_turns(relayed.finish(event)), event["output"]
        elif kind in ("attempt", "tests"):
            texts = replies[name].get(event["call"])
            step = {key: event.get(key) for key in ("kind", "number", "outcome", "strategy", "patch")}
            step["feedback"] = feedback_sent(event, settings.get("memory", "full"))
            reply = texts.pop(0) if texts else ""
            played = {"turns": turns.pop(name, []), "ending": event["ending"]} if "ending" in event else {}
            played |= {"printed": printed.pop(name)} if name in printed else {}
            steps[name].append(step | {"reply": "" if step["patch"] or played else reply} | played)
        elif kind == "paused":
            paused[name] = _ending(event)
            steps.setdefault(name, [])
        elif kind == "result":
            replies.pop(name, None)
            yield {"id": name, "group": name, "steps": steps.pop(name, []), **_ending(event)}
    turns |= {name: harness_turns(begun) for name, begun in relayed.unfinished().items()}
    for name, under_way in turns.items():
        number = sum(step["kind"] == "attempt" for step in steps[name])
        steps[name].append({"kind": "attempt", "number": number, "turns": under_way})
    for name, taken in steps.items():
        latest = next((step["patch"] for step in reversed(taken) if step.get("outcome") == "failing"), "")
        ending = paused.get(name, {"outcome": "unfinished", "standing": Standing.UNTESTED, "patch": latest})
        yield {"id": name, "group": name, "steps": taken, **ending}


def _ending(event: Mapping[str, Any]) -> Entry:
    detail = f"Attempts: {event['attempts']}. Repeats: {event['repeats']}. Tokens: {event['tokens']:,}."
    return {"outcome": event["reason"], "standing": _solver_standing(event), "patch": event["patch"], "detail": detail}


def _solver_standing(ending: Mapping[str, Any]) -> Standing:
    """What the solver's own checks showed. It never runs the hidden tests."""
    if ending["reason"] == "solved":
        return Standing.PASSED
    if ending["reason"] == "error":
        return Standing.UNSCORED
    if ending["reason"] in _SOLVER_FAILURES and ending["attempts"]:
        return Standing.FAILED
    return Standing.UNTESTED


def _samples(path: Path) -> Iterator[Entry]:
    for number, event in enumerate(read_log(path)):
        for sample in event["samples"] if event["kind"] == "group" else ():
            place = {key: event[key] for key in ("role", "round", "category", "gold")}
            place["stage"] = _STAGES.get(event["stage"], "held out")
            place["task_set"] = (event["stage"] == "training", event["source"])
            prompt = "\n\n".join(message["content"] for message in event["messages"])
            entry = {"id": event["instance_id"], "group": str(number), "prompt": prompt, **place, **_verdict(sample)}
            yield entry | {"steps": [_episode(sample)]} if sample.get("earlier") else entry


def _episode(sample: Mapping[str, Any]) -> Entry:
    """In training, each reply is answered by one message."""
    messages = [*sample["earlier"], {"role": "assistant", "content": sample["reply"]}]
    turns = [own_turn(messages[at : at + 2]) for at in range(0, len(messages), 2)]
    return {"kind": "attempt", "number": 0, "turns": turns, "ending": sample["ending"]}


def _add_standings(samples: Sequence[Entry]) -> None:
    """Give each repair its standing. A log does not say where tests ran, so the outcomes around a refusal decide."""
    tested_sets = {sample["task_set"] for sample in samples if sample["outcome"] in TESTED_OUTCOMES}
    untested_groups = {sample["group"] for sample in samples if sample["outcome"] == "scored"}
    for sample in samples:
        were_run = sample.pop("task_set") in tested_sets and sample["group"] not in untested_groups
        if sample["role"] == "repair":
            sample["standing"] = standing_of(sample | {"run": were_run})


_READERS: dict[str, Callable[[Path], Iterator[Entry]]] = {"score": _scores, "run": _attempts, "train": _samples}
