"""What decides a reward.

The flags, the adapters' keywords, TOML files and `Grader`'s arguments all fill in `Settings`. It is frozen, plain data,
so it can be sent to a grader in another process.
"""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, is_dataclass
from operator import attrgetter
from typing import Any, NamedTuple, Self

from mendgym.defaults import is_given
from mendgym.formats.digests import settings_text
from mendgym.grade.baselines import BASELINES
from mendgym.kinds.judge import DEFAULT_RULES
from mendgym.sandbox.backends import CHOICES
from mendgym.sandbox.executor import SandboxSettings
from mendgym.sandbox.model import Limits
from mendgym.shaping import Shaping
from mendgym.task import RULES, Task
from mendgym.toolchains.choices import Choices, with_build


class Option(NamedTuple):
    """A setting under the one name that it has as a flag and as a keyword."""

    place: str
    help: str = ""
    metavar: str = ""
    choices: tuple[str, ...] | None = None

    @property
    def default(self) -> Any:
        return attrgetter(self.place)(Settings(run=False))


REWARD_OPTIONS = {
    "run": Option("run", "also run each task's tests, in a sandbox"),
    "rules": Option("rules", "what counts as a pass; a benchmark's name gives its official verdict", choices=(*RULES,)),
    "all_tests": Option("all_tests", "run every test, even if no target test passes"),
    "wider_budget": Option(
        "wider_budget", "time for the tests that a task does not list, in runs of those that it does; 0 for none", "N"
    ),
    "power": Option("shaping.power", "raise the similarity to this power"),
    "exact_bonus": Option("shaping.exact_bonus", "add this for a similarity of exactly 1"),
    "format_penalty": Option("shaping.format_penalty", "what an unusable reply costs"),
    "repair_cost": Option("shaping.repair_cost", "what each repair costs"),
    "strict": Option("strict", "refuse a patch that needs any repair"),
    "baseline": Option("baseline", "use a published formula instead of ours", choices=(*BASELINES,)),
}
ENVIRONMENT_OPTIONS = {
    "build": Option("build", "make each task's environment, as of its commit"),
    "settings": Option("choices.path", "your own choices for the tasks' environments", "FILE.toml"),
}
SANDBOX_OPTIONS = {
    "sandbox": Option("sandbox", "what isolates a run; auto takes bubblewrap, or else landlock", choices=CHOICES),
    "remote": Option("remote", "run code on this `mendgym serve` (a URL) or Ray cluster, and not here", "ADDRESS"),
    "python": Option("python", "run the tests with this interpreter", "INTERPRETER"),
    "image": Option("image", "the container image, instead of each task's own"),
    "images": Option("images", "run each task in its own image, even one that has a clone"),
    "mount": Option("mounts", "let runs read this path", "PATH"),
    "timeout": Option(
        "limits.timeout_s", "for each run; unless it is given, a patch gets ten times what the gold takes", "SECONDS"
    ),
    "memory_mb": Option("limits.memory_mb", "for each run"),
    "disk_mb": Option("limits.disk_mb", "for each run"),
    "processes": Option("limits.processes", "for each run"),
}
OPTIONS = REWARD_OPTIONS | ENVIRONMENT_OPTIONS | SANDBOX_OPTIONS
_PARTS = {"limits": Limits, "shaping": Shaping, "choices": Choices}


@dataclass(frozen=True, kw_only=True)
class Settings(SandboxSettings):
    rules: str = DEFAULT_RULES
    """Or a benchmark's, such as "swe-bench", for its official verdict. If given, they outrank the task's."""
    shaping: Shaping = field(default_factory=Shaping)
    strict: bool = False
    """Refuse a patch that needs any repair."""
    run: bool = True
    """Without it, similarity alone decides."""
    baseline: str = ""
    """A published formula to use instead of ours."""
    all_tests: bool = False
    """Run the other tests even if no target test passes, though they cannot change the reward."""
    wider_budget: float = 1.0
    """How long a passing patch's wider tests may take, as a multiple of its listed tests' time."""
    build: bool = False
    """Make each task's environment, as of its commit."""
    choices: Choices = field(default_factory=Choices)
    """For the tasks' environments, from the `--settings` file."""
    tests_alone: bool = False
    """Pay nothing for the similarity of a patch that does not resolve its task."""
    max_runs: int = 0
    """How many runs may be under way at a time, or 0 for no limit. A process's graders with one limit share it."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, choices in (("rules", RULES), ("baseline", BASELINES)):
            if getattr(self, name) not in (*choices, getattr(Settings, name)):
                raise ValueError(f"unknown {name} {getattr(self, name)!r}; choose from {', '.join(choices)}")
        if not 0 <= self.wider_budget < math.inf:
            raise ValueError(f"wider_budget must be a finite number from 0 up, not {self.wider_budget}")
        if self.baseline and (self.shaping.is_chosen or self.strict or self.run):
            raise ValueError("--baseline gives a published formula as it is, and takes no other reward option")
        if self.build and (self.python or self.needs_image):
            raise ValueError("--build makes environments on this machine, so it takes neither --python nor a container")

    def prepared(self, task: Task) -> Task:
        """The task with the user's choices for its environment. Raises `DataError` if they cannot be met."""
        return self.choices.apply(with_build(task) if self.build else task)

    def to_json(self) -> dict[str, Any]:
        """As JSON values. A default that a task may outrank is left out, so that it stays one in the copy."""
        return _given_fields(self)

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> Self:
        """Read what `to_json` gave."""
        parts = {name: kind(**values.get(name, {})) for name, kind in _PARTS.items()}
        return cls(**{**values, **parts})

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> Self:
        """Raises `TypeError` at a name that is not in `OPTIONS`, and `ValueError` at a bad value."""
        values: dict[str, Any] = {name: {} for name in _PARTS}
        for name, value in options.items():
            if name not in OPTIONS:
                raise TypeError(f"unknown setting {name!r}; the settings are {', '.join(OPTIONS)}")
            part, _, key = OPTIONS[name].place.rpartition(".")
            (values[part] if part else values)[key] = value
        values["choices"] = vars(Choices.read(options.get("settings", "")))
        return cls.from_json(values)

    def resume_key(self) -> str:
        """Stored scores hold a hash of this text, so that a resumed run notices other settings."""
        given = self._given_as_the_default() if self.run else []
        return settings_text(
            asdict(self) | {"sandbox": self.candidates[0], "settings": self.choices.tables, "given": given}
        )

    def _given_as_the_default(self) -> list[str]:
        """The settings that outrank a task's own, though their values do not show it."""
        names = [name for name, limit in self.limits.given.items() if limit == getattr(Limits, name)]
        if is_given(self.rules) and self.rules == DEFAULT_RULES:
            names.append("rules")
        return names


def _given_fields(record: object) -> dict[str, Any]:
    given = {name: value for name, value in vars(record).items() if is_given(value)}
    return {name: _given_fields(value) if is_dataclass(value) else value for name, value in given.items()}
