"""What a training script did, and the first way in which one run differs from another."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from mendgym.kinds.script.traces import message_of
from mendgym.sandbox.model import RunResult
from mendgym.toolchains.evidence import Evidence
from mendgym.toolchains.results import events

# Between the noise of equivalent kernels (6e-8 in loss) and a weight decay of 0.01 (5e-5 in the weights),
# for tiny models over a few steps. Larger runs need their own measurement.
_TOLERANCES = {"losses": 1e-5, "weights": 2e-6, "rates": 1e-12, "output": 1e-5}
_NUMBER = re.compile(r"(-?\d+\.\d+(?:e[-+]?\d+)?)")
_HOST_PATH = re.compile(r"""/[^\s"'(]*/(?:site-packages|dist-packages|lib/python3\.\d+|mendgym[^/]*/work)/""")
_OTHER_FORMAT = {"model.safetensors": "pytorch_model.bin", "pytorch_model.bin": "model.safetensors"}
# What is compared, with a name where its values are worth showing.
_AT_EACH_STEP = {"parameters": "number of trained parameters", "rates": "learning rate", "batches": ""}
_AT_EACH_STEP |= {"losses": "loss", "weights": ""}
_OUTPUT_CHARS = 2_000
_FRAME = re.compile(r"(?m)^(.+):(\d{1,9})$")
_NOISY_SHARE = 0.25  # of how far Adam can move a bias, which is what rounding noise may do to one without a gradient

Event = dict[str, Any]


@dataclass(frozen=True)
class TrainingRun:
    steps: list[Event]
    evaluations: list[Event]
    """Forward passes outside training, each with the number of steps before it."""
    metrics: list[Event]
    ending: Event = field(repr=False)
    tampering: tuple[str, ...]
    failure: str
    """The traceback, or whatever else kept the script from ending well."""
    raised: bool
    timed_out: bool
    planned: list[object] = field(default_factory=list)
    """How long each loop that was cut short would have been."""
    frames: tuple[tuple[str, int], ...] = ()
    """Where in the project it failed, outermost first."""
    evidence: Evidence = field(default_factory=Evidence)
    calls: Event = field(default_factory=dict, repr=False)
    fed: Event = field(default_factory=dict, repr=False)
    """What the model was fed, if the probe looked around."""
    wall_s: float = 0.0
    is_doubtful: bool = False
    lacked: frozenset[str] = frozenset()

    @classmethod
    def read(cls, run: RunResult, secret: str) -> "TrainingRun":
        found: dict[str, list[Event]] = defaultdict(list)
        for event in events(run, secret):
            for kind in event:
                found[kind].append(event | {"after_steps": len(found["step"])})
        if run.timed_out:
            failure = "The script ran out of time."
        elif found["error"]:
            failure = _HOST_PATH.sub("", str(found["error"][-1]["error"])).strip()
        elif run.exit_code or not found["finished"]:
            printed = run.output[-_OUTPUT_CHARS:]
            failure = f"{printed}\nThe script ended abruptly, with exit code {run.exit_code}.".strip()
        else:
            failure = ""
        tampering = tuple(dict.fromkeys(str(event["tampered"]) for event in found["tampered"]))
        ending = found["files"][-1] if found["files"] else {}
        steps, evaluations, metrics = found["step"], found["evaluation"], found["metrics"]
        last = {kind: listed[-1] for kind, listed in found.items() if listed}
        return cls(
            *(steps, evaluations, metrics, ending, tampering, failure, "error" in last, run.timed_out),
            wall_s=run.wall_s,
            is_doubtful=run.is_doubtful,
            lacked=frozenset(run.lacked),
            planned=[event["planned"] for event in found["planned"]],
            frames=tuple((path, int(line)) for path, line in _FRAME.findall(str(last.get("frames", {}).get("frames")))),
            evidence=Evidence.read(last.get("evidence", {}).get("evidence")),
            calls=last.get("calls", {}).get("calls", {}),
            fed=last.get("fed", {}).get("fed", {}),
        )

    @property
    def message(self) -> str:
        return message_of(self.failure)

    @property
    def error(self) -> str:
        """The failure's last line."""
        return self.failure.rpartition("\n")[2]

    @property
    def learns(self) -> bool:
        """Whether any step had a learning rate and moved the weights."""
        moved = len(self.steps) == 1 or any(step.get("weights") != self.steps[0].get("weights") for step in self.steps)
        return moved and any(step.get("rates") != [0] for step in self.steps)


def differences(run: TrainingRun, reference: TrainingRun, *, outputs: bool = True, slack: float = 1) -> Iterator[str]:
    """How `run` differs, most telling first. Without `outputs`, only the training itself is compared.

    `slack` widens the tolerances for the training.
    """
    if len(run.steps) != len(reference.steps):
        yield f"it takes {len(run.steps)} optimizer steps instead of {len(reference.steps)}"
    elif run.planned != reference.planned:
        yield f"in full, its loops would take {_shown(run.planned)} turns instead of {_shown(reference.planned)}"
    for key, name in _AT_EACH_STEP.items():
        for number, (ours, theirs) in enumerate(zip(run.steps, reference.steps, strict=False), 1):
            if not _close(ours.get(key), theirs[key], slack * _TOLERANCES.get(key, 0)):
                values = f"{_shown(ours.get(key))} instead of {_shown(theirs[key])}"
                shown = f"the {name} is {values}" if name else f"the {key} differ"
                yield f"at step {number}, {shown}"
                break
    if outputs:
        yield from _evaluation_differences(run, reference)
        noise = _NOISY_SHARE * sum(max(step["rates"], default=0) for step in reference.steps) + _TOLERANCES["output"]
        yield from _ending_differences(run.ending, reference.ending, noise)


def _evaluation_differences(run: TrainingRun, reference: TrainingRun) -> Iterator[str]:
    ours, theirs = ([event["after_steps"] for event in side.evaluations] for side in (run, reference))
    if ours != theirs:
        done, due = (f"{len(side)} batches after steps {sorted(set(side))}" for side in (ours, theirs))
        yield f"it evaluates {done}, instead of {due}"
    elif not _close(run.evaluations, reference.evaluations, _TOLERANCES["output"]):
        yield "its evaluations see other batches or give other outputs"
    if not _close(run.metrics, reference.metrics, _TOLERANCES["output"]):
        ours, theirs = ([event["metrics"] for event in side.metrics[-1:]] for side in (run, reference))
        yield f"its metrics are {_shown(ours)} instead of {_shown(theirs)}"


def _ending_differences(ours: Event, theirs: Event, noise: float) -> Iterator[str]:
    if not _close(ours.get("final_weights"), theirs.get("final_weights"), _TOLERANCES["weights"]):
        yield "its final weights differ"
    saved: Event = ours["files"] if isinstance(ours.get("files"), dict) else {}
    wanted: Event = theirs["files"]
    for path in wanted.keys() - saved.keys():  # the same weights may be saved in the other format
        folder, slash, name = path.rpartition("/")
        if (twin := folder + slash + _OTHER_FORMAT.get(name, name)) in saved:
            saved = saved | {path: _as_other_format(saved[twin], wanted[path])}
    if missing := sorted(wanted.keys() - saved.keys()):
        yield f"it does not save {', '.join(missing[:4])}"
    # A further file may be how a repair keeps an old format. A further checkpoint is another saving schedule.
    if extra := sorted(path for path in saved.keys() - wanted.keys() if "checkpoint-" in path):
        yield f"it also saves {extra[0]}"
    for path in sorted(wanted.keys() & saved.keys()):
        if not _is_same_content(saved[path], wanted[path], noise):
            yield f"what it saves in {path} differs"


def _as_other_format(ours: Any, theirs: Any) -> Any:
    """The two formats may spell a tensor's name differently, and then only its part in the whole is compared."""
    if not (isinstance(ours, dict) and isinstance(theirs, dict)):
        return ours
    kinds = (kind for kind in ("matrices", "vectors") if isinstance(ours.get(kind), dict))
    return ours | {kind: {name: ours[kind].get(name, found) for name, found in theirs[kind].items()} for kind in kinds}


def _is_same_content(ours: object, theirs: object, noise: float) -> bool:
    if isinstance(ours, dict) and isinstance(theirs, dict):
        tolerances = dict.fromkeys(theirs, _TOLERANCES["output"]) | ({"vectors": noise} if "vectors" in theirs else {})
        return all(_close(ours.get(part), theirs[part], tolerance) for part, tolerance in tolerances.items())
    return _close(_with_numbers(ours), _with_numbers(theirs), _TOLERANCES["output"])


def _with_numbers(content: object) -> object:
    if not isinstance(content, str):
        return content
    return [float(part) if at % 2 else "".join(part.split()) for at, part in enumerate(_NUMBER.split(content))]


def _close(ours: object, theirs: object, tolerance: float) -> bool:
    if isinstance(ours, float) and isinstance(theirs, float):
        return ours == theirs or abs(ours - theirs) <= tolerance or (math.isnan(ours) and math.isnan(theirs))
    if isinstance(ours, list) and isinstance(theirs, list):
        return len(ours) == len(theirs) and all(_close(*pair, tolerance) for pair in zip(ours, theirs, strict=True))
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return ours.keys() == theirs.keys() and all(_close(ours[key], theirs[key], tolerance) for key in ours)
    return ours == theirs


def _shown(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_shown, value)) or "none"
    if isinstance(value, dict):
        return " ".join(f"{key}={_shown(item)}" for key, item in value.items())
    return f"{value:.6g}" if isinstance(value, float) else str(value)
