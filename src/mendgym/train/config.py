"""The settings of a training run. docs/train/settings.md describes each."""

import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator

from mendgym.drift.announcing import ReleaseNotes
from mendgym.drift.lab import MOST_CHANGES
from mendgym.encoding import read_saved_text
from mendgym.errors import DataError
from mendgym.factory.bugs import MutationKind
from mendgym.grade.baselines import BASELINES
from mendgym.policy.local import DEFAULT_MODEL
from mendgym.sandbox.executor import SandboxSettings
from mendgym.shaping import Shaping
from mendgym.tables import number, read_table

_CHANGED_DEFAULTS = (
    "model.evidence",
    "repair.refills",
    "repair.revisit_share",
    "repair.similar_share",
    "drift.refills",
)
# A path is taken from the folder of the file that names it.
Beside = Annotated[Path, AfterValidator(lambda path, info: info.context / path.expanduser())]


@dataclass(frozen=True, kw_only=True)
class ModelSettings:
    name: str = DEFAULT_MODEL
    lora_rank: int = number(16, 1)
    lora_alpha: int = number(32, 1)
    load_in_4bit: bool = False
    compact: bool = False
    oracle: bool = False
    evidence: bool = True
    prompt_tokens: int = number(8_000, 1)
    share_prefixes: bool = False
    cpu_bf16: bool = False
    sample_batch: int = number(32, 1)
    update_batch: int = number(2, 1)


@dataclass(frozen=True, kw_only=True)
class RoleSettings:
    groups: int = number(8, 1)
    group_size: int = number(8, 2)
    refills: int = number(2)
    learning_rate: float = number(1e-5)
    reply_tokens: int = number(1_024, 1)


@dataclass(frozen=True, kw_only=True)
class RepairSettings(RoleSettings):
    tasks: tuple[Beside, ...] = ()
    clones: tuple[Beside, ...] = ()
    reward: Literal["similarity", "tests", "both", "swe-rl", "prime-rl"] = "both"
    attempts: int = number(1, 1)
    episode_tokens: int = number(16_000, 1)
    retry_share: float = number(0.0, 0, 0.9)
    revisit_share: float = number(0.25, 0, 0.9)
    similar_share: float = number(0.25, 0, 0.9)
    gold_when_stuck: bool = False

    @property
    def runs_tests(self) -> bool:
        return self.reward in ("tests", "both")


@dataclass(frozen=True, kw_only=True)
class Agent:
    turns: int = number(30, 1)
    command_timeout: float = number(60.0, 1)
    output_chars: int = number(4_000, 1)


@dataclass(frozen=True, kw_only=True)
class InjectSettings:
    repos: tuple[Beside, ...] = ()
    held_out: tuple[Beside, ...] = ()
    tasks: int = number(500, 1)
    held_out_tasks: int = number(50)
    sources: tuple[Literal["mutation", "undo"], ...] = ("mutation", "undo")
    kinds: tuple[MutationKind, ...] = ()
    max_function_lines: int = number(0)
    joins: bool = True


@dataclass(frozen=True, kw_only=True)
class DriftSettings(RoleSettings):
    scripts: tuple[Beside, ...] = ()
    repos: tuple[Beside, ...] = ()
    real_tasks: tuple[Beside, ...] = ()
    reward: Literal["mendgym", "ssr", "absolute-zero", "r-zero", "verifiers"] = "mendgym"
    seeded_tasks: int = number(400)
    seeded_share: float = number(0.4, 0, 0.9)
    real_share: float = number(0.1, 0, 0.9)
    suffix: bool = True
    side: Literal["script", "library"] = "script"
    changes: int = number(1, 1, MOST_CHANGES)
    release_notes: ReleaseNotes = "none"


@dataclass(frozen=True, kw_only=True)
class WarmStart:
    adapters: Beside | None = None
    repair: int = number(0)
    repair_share: float = number(0.0, 0, 1)
    drift: int = number(0)
    episodes: tuple[Beside, ...] = ()
    epochs: int = number(1, 1)
    batch_size: int = number(8, 1)
    learning_rate: float = number(1e-4)


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    every: int = number(20, 1)
    base: bool = True
    tasks: tuple[Beside, ...] = ()
    seeded_tasks: int = number(120)
    real: bool = True
    proposals: int = number(100)
    split: Literal["test", "validation"] = "test"
    run_tests: bool = False


@dataclass(frozen=True, kw_only=True)
class Config:
    __pydantic_config__: ClassVar = {"allow_inf_nan": False}

    rounds: int = number(100)
    seed: int = number(0, 0, 2**31)
    keep_checkpoints: int = number(2, 1)
    max_unscored: float = number(0.2, 0, 1)
    shuffle_rewards: bool = False
    model: ModelSettings = field(default_factory=ModelSettings)
    repair: RepairSettings = field(default_factory=RepairSettings)
    agent: Agent | None = None
    """With it the repair agent works in a shell. Without it, it gives whole replies."""
    inject: InjectSettings | None = None
    drift: DriftSettings | None = None
    """With it the run is self-play. Without it only the repair agent is trained."""
    warm_start: WarmStart = field(default_factory=WarmStart)
    evaluation: Evaluation = field(default_factory=Evaluation)
    shaping: Shaping = field(default_factory=Shaping)
    sandbox: SandboxSettings = field(default_factory=SandboxSettings)
    trl: dict[str, Any] = field(default_factory=dict)
    """Further arguments of TRL's `GRPOConfig`."""

    def __post_init__(self) -> None:
        drift = self.drift
        if self.inject and not self.inject.repos:
            raise ValueError("name the repositories to train on, with --repos or inject.repos")
        if not (drift or self.inject or self.repair.tasks):
            raise ValueError("there is nothing to train on: give inject.repos, repair.tasks or a [drift] table")
        if self.agent:
            self._require_fit_for_an_agent()
        if self.warm_start.repair and self.warm_start.repair_share:
            raise ValueError("warm_start.repair and warm_start.repair_share say the same thing; give one")
        if not drift and self.warm_start.drift:
            raise ValueError("warm_start.drift needs a [drift] table")
        if drift and drift.release_notes != "none" and drift.side != "library":
            raise ValueError('drift.release_notes needs drift.side = "library"')
        if drift and not self.repair.runs_tests:
            raise ValueError('self-play pays the generator by solve rates, so repair.reward must be "tests" or "both"')
        if self.repair.gold_when_stuck and not self.repair.runs_tests:
            raise ValueError('repair.gold_when_stuck goes by the tests, so repair.reward must be "tests" or "both"')
        if self.repair.reward in BASELINES and self.shaping.is_chosen:
            raise ValueError(f"repair.reward {self.repair.reward!r} is a published formula, and takes no [shaping]")
        if drift and not 0 < drift.seeded_share + drift.real_share < 1 - self.repair.retry_share:
            raise ValueError(
                "drift.seeded_share and drift.real_share must add up to more than 0, and with repair.retry_share to "
                "less than 1"
            )
        if drift and drift.seeded_share and not (drift.seeded_tasks or self.inject or self.repair.tasks):
            raise ValueError("drift.seeded_share needs drift.seeded_tasks or repair.tasks")
        if self.model.share_prefixes and self.trl.get("use_vllm"):
            raise ValueError("model.share_prefixes and trl.use_vllm are two ways to sample; choose one")

    def _require_fit_for_an_agent(self) -> None:
        if not self.repair.runs_tests:
            raise ValueError('an [agent] is paid by the tests, so repair.reward must be "tests" or "both"')
        for_whole_replies = {
            "repair.attempts": self.repair.attempts > 1,
            "repair.retry_share": self.repair.retry_share,
            "repair.gold_when_stuck": self.repair.gold_when_stuck,
            "warm_start.repair": self.warm_start.repair,
            "warm_start.repair_share": self.warm_start.repair_share,
            "model.oracle": self.model.oracle,
        }
        if key := next((key for key, is_set in for_whole_replies.items() if is_set), None):
            raise ValueError(f"{key} is for whole replies, and cannot go with an [agent]")

    @property
    def has_several_turns(self) -> bool:
        return bool(self.agent) or self.repair.attempts > 1

    @property
    def episodes_a_round(self) -> int:
        return max(role.groups * role.group_size for role in self.roles.values())

    @property
    def roles(self) -> dict[str, RoleSettings]:
        """The roles that are trained, with their settings."""
        return {"drift": self.drift, "repair": self.repair} if self.drift else {"repair": self.repair}


def load_config(path: Path, overrides: Iterable[str] = (), started_with: Mapping[str, Any] | None = None) -> Config:
    """Each override is a line of TOML with a dotted key, such as `repair.groups=4`.

    `started_with` has the settings of the run that is to go on, if there is one, under such keys.
    """
    folder = path.resolve().parent
    try:
        table = tomllib.loads(read_saved_text(path))
        for override in overrides:
            _override(table, override)
        _keep_old_defaults(table, started_with or {})
        config = read_table(Config, table, folder)
    except ValueError as error:
        raise DataError(f"{path}: {error}.") from error
    mounts = tuple(str(folder / Path(mount).expanduser()) for mount in config.sandbox.mounts)
    config = replace(config, sandbox=replace(config.sandbox, mounts=mounts))
    beside = folder / Path(config.model.name).expanduser()
    return replace(config, model=replace(config.model, name=str(beside.resolve()))) if beside.is_dir() else config


def _keep_old_defaults(table: dict[str, Any], started_with: Mapping[str, Any]) -> None:
    """A run goes on as it began, even where today's default is another."""
    for key in _CHANGED_DEFAULTS:
        section, _, name = key.partition(".")
        if key in started_with and isinstance(own := table.setdefault(section, {}), dict):
            own.setdefault(name, started_with[key])


def _override(table: dict[str, Any], override: str) -> None:
    key, equals, text = override.partition("=")
    *parents, last = key.strip().split(".")
    for parent in parents:
        table = table.setdefault(parent, {})
        if not isinstance(table, dict):
            raise ValueError(f"--set {override}: {parent} is not a table")
    if not equals:
        raise ValueError(f"--set {override}: expected KEY=VALUE")
    try:
        table[last] = tomllib.loads(f"value = {text}")["value"]
    except ValueError:  # a shell has taken the quotes off a string
        table[last] = text
