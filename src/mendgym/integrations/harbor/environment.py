"""A workspace as one of Harbor's environments.

Harbor expects a container. Two things differ here. Its folders at the root, such as /logs/agent, are kept under /tmp.
And its verifier gets mendgym's verdict in the place of a run of /tests/test.sh, so the tests never enter the workspace.
"""

import asyncio
import json
import re
import shlex
import tomllib
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self, TypeVar

from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities
from harbor.environments.options import EnvironmentOptions
from harbor.models.task.config import NetworkMode, NetworkPolicy
from pydantic import ConfigDict, Field, model_validator

from mendgym.errors import DataError, MendgymError
from mendgym.formats.versions import HARBOR
from mendgym.grade.model import Grading
from mendgym.integrations.harbor import transfer
from mendgym.integrations.scoring import figures, shared_grader
from mendgym.sources.taskfile import load_tasks
from mendgym.task import Task
from mendgym.workspace.model import Workspace

Returned = TypeVar("Returned")

_TASK_ROW = "solution/mendgym_task.jsonl"  # written by `mendgym.exports.harbor`
_NEW_ROOT = "/tmp/harbor"
_LOG_FOLDERS = ("/logs/agent", "/logs/user-agent", "/logs/artifacts")
# A project's own code may well say "/solution". So it moves only as an upload's whole target, or before its script.
_HARBOR_PATHS = (*_LOG_FOLDERS, "/runtime/skills", "^/solution$", r"/solution/solve\.sh")
_HARBOR_PATH = re.compile(rf"(?<![\w./-])(?:{'|'.join(_HARBOR_PATHS)})(?![\w.-])")

# The starts of the commands that Harbor itself sends.
_INSTALL_AGENT = "[ -d /installed-agent ]"
_TYPE_KEYS = "tmux send-keys "
_CLEAR_REWARDS = "rm -f -- /logs/verifier/reward."
_RUN_TESTS = "(/tests/test.sh)"

_NO_NETWORK = (
    "A mendgym workspace has no network, so Harbor can neither install an agent in it nor allow it any host. "
    "Use an agent that runs outside, such as terminus-2, or run an installed agent with `mendgym solve --harness`."
)


class UnscoredError(MendgymError):
    """The data or mendgym failed, so the trial has no reward."""


class Options(EnvironmentOptions):
    """What `--ek` may set: these, and the flags of `mendgym score` with underscores."""

    model_config = ConfigDict(extra="allow")

    clones: str | list[str] = Field(default=[], description="Where the tasks' clones are, if they have moved.")
    command_timeout: float = Field(
        default=600.0, gt=0, allow_inf_nan=False, description="Seconds for a command that has no limit of its own."
    )

    @model_validator(mode="after")
    def _check_settings(self) -> Self:
        try:
            self.grader()
        except (TypeError, MendgymError) as error:
            raise ValueError(str(error)) from error
        return self

    def grader(self) -> Grading:
        return shared_grader({"run": True, **self.model_extra})


class Environment(BaseEnvironment):
    options_model = Options

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        # In asyncio's small shared pool, a few long commands would hold up every other trial.
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="mendgym-harbor")
        self._opening: Future[Workspace] | None = None
        self._workspace: Workspace | None = None
        self._is_verifying = False

    @staticmethod
    def type() -> str:
        return "mendgym"

    @property
    def capabilities(self) -> EnvironmentCapabilities:
        return EnvironmentCapabilities(disable_internet=True, dynamic_network_policy=True)

    def validate_network_policy_support(self, network_policy: NetworkPolicy | None = None) -> None:
        """Harbor asks for an allowlist if it knows the host of an installed agent's model."""
        if (network_policy or self.network_policy).network_mode == NetworkMode.ALLOWLIST:
            raise ValueError(_NO_NETWORK)

    async def _apply_network_policy(self, network_policy: NetworkPolicy) -> None:
        """An export asks for a network only to install an agent, which `exec` refuses. So no phase has one."""

    def _validate_definition(self) -> None:
        """Left to `start`, where an error ends one trial. Here it would end the whole job."""

    async def start(self, force_build: bool) -> None:
        if "__verifier__" in self.session_id:  # it would hold none of the agent's changes
            raise DataError("mendgym already grades in a fresh sandbox. Give the verifier no environment of its own.")
        self._opening = self._thread.submit(self._open_workspace)
        self._workspace = await asyncio.wrap_future(self._opening)

    async def stop(self, delete: bool) -> None:
        """End the workspace, and any command in it. One that is still being built is closed once it opens."""
        self._workspace = None
        self._thread.shutdown(wait=False, cancel_futures=True)
        if self._opening:
            await asyncio.to_thread(self._opening.add_done_callback, _close_if_opened)

    async def exec(
        self,
        command: str,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,
    ) -> ExecResult:
        """A workspace has one user, so `user` changes nothing. `stdout` holds both streams."""
        if command.startswith(_INSTALL_AGENT):
            raise MendgymError(_NO_NETWORK)
        if command.startswith(_CLEAR_REWARDS):  # not run, since an agent that made it fail would escape its verdict
            return ExecResult(return_code=0)
        if self._is_verifying and command.startswith(_RUN_TESTS):
            await self._in_thread(self._write_verdict)
            return ExecResult(return_code=0)

        script = _script(command, cwd, self._merge_env(env) or {})
        timeout_s = timeout_sec or self.options.command_timeout
        result = await self._in_thread(lambda workspace: workspace.run(script, timeout_s))
        if report_output := self._output_callback():
            await report_output(result.output, "stdout")
        return ExecResult(stdout=result.output, stderr="", return_code=result.exit_code)

    async def upload_file(self, source_path: Path | str, target_path: str) -> None:
        await self._in_thread(transfer.upload_file, Path(source_path), _moved(target_path))

    async def upload_dir(self, source_dir: Path | str, target_dir: str) -> None:
        if target_dir == "/tests":
            self._is_verifying = True
            return
        await self._in_thread(transfer.upload_folder, Path(source_dir), _moved(target_dir))

    async def download_file(self, source_path: str, target_path: Path | str) -> None:
        await self._in_thread(transfer.download_file, _moved(source_path), Path(target_path))

    async def download_dir(self, source_dir: str, target_dir: Path | str) -> None:
        await self._in_thread(transfer.download_folder, _moved(source_dir), Path(target_dir))

    def is_path_mounted(self, environment_path: object, host_path: Path) -> bool:
        """The verdict is written on this machine, so Harbor must not fetch a reward from the workspace."""
        return str(environment_path) == "/logs/verifier"

    async def _in_thread(self, action: Callable[..., Returned], *arguments: object) -> Returned:
        """Call `action` with the workspace and the arguments, after all earlier calls, and off the event loop."""
        if not self._workspace:
            raise MendgymError("The workspace is not open.")
        return await asyncio.wrap_future(self._thread.submit(action, self._workspace, *arguments))

    def _open_workspace(self) -> Workspace:
        folder = Path(self.environment_dir).resolve().parent
        workspace: Workspace = self.options.grader().workspace(_exported_task(folder, self.options.clones))
        try:
            peek = workspace.run(f"head -c 1 {shlex.quote(str(folder / _TASK_ROW))}")
            if peek.exit_code == 0:
                raise DataError(
                    f"{folder}: the agent could read the solution there. "
                    "Use a sandbox that isolates, and keep the export out of the folders that it shows."
                )
            workspace.run(_moved(f"mkdir -p {' '.join(_LOG_FOLDERS)}"))
        except MendgymError:
            workspace.close()
            raise
        return workspace

    def _write_verdict(self, workspace: Workspace) -> None:
        """Grade the files, and leave the reward where Harbor reads it. Raises `UnscoredError` if there is none."""
        verdict = workspace.grade()
        (self.trial_paths.verifier_dir / "verdict.json").write_text(json.dumps(verdict.to_row(), indent=2))
        if verdict.reward is None:
            raise UnscoredError(f"mendgym could not score this trial: {verdict.detail}")
        rewards = {"reward": verdict.reward, "resolved": figures(verdict)["resolved"]}
        self.trial_paths.reward_json_path.write_text(json.dumps(rewards))


def _exported_task(folder: Path, clones: str | list[str]) -> Task:
    """Raises `DataError` if the folder is not from `mendgym export`, or from a release that left the row out."""
    metadata = tomllib.loads((folder / "task.toml").read_text(encoding="utf-8")).get("metadata", {})
    if not HARBOR.has_stamped(metadata):
        raise DataError(f"{folder}: mendgym did not export this task. Run it in another of Harbor's environments.")
    HARBOR.read(metadata, folder)  # refuses a newer version
    if not (folder / _TASK_ROW).is_file():
        raise DataError(
            f"{folder}: it lacks {_TASK_ROW}, as exports of earlier releases do. "
            "Export it again with `mendgym export --to harbor --overwrite`."
        )
    return next(load_tasks(folder / _TASK_ROW, clones=clones))


def _script(command: str, cwd: str | None, env: dict[str, str]) -> str:
    lines = [f"export {shlex.quote(f'{name}={_moved(value)}')}" for name, value in env.items()]
    if cwd:
        lines.append(f"cd -- {shlex.quote(_moved(cwd))} || exit")
    is_typed_by_model = command.startswith(_TYPE_KEYS)  # it may be source code that names such a path
    lines.append(command if is_typed_by_model else _moved(command))
    return "\n".join(lines)


def _moved(text: str) -> str:
    """With Harbor's folders in their places here: `cat /logs/agent/a` becomes `cat /tmp/harbor/logs/agent/a`."""
    return _HARBOR_PATH.sub(rf"{_NEW_ROOT}\g<0>", text)


def _close_if_opened(opening: Future[Workspace]) -> None:
    if not opening.cancelled() and not opening.exception():
        opening.result().close()
