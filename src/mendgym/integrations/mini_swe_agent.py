"""A workspace as an environment of mini-swe-agent."""

import platform
import shlex
from collections.abc import Mapping
from typing import Any

from minisweagent.exceptions import Submitted
from pydantic import BaseModel

from mendgym.episodes.tools import ROOT
from mendgym.integrations.scoring import refuse_misplaced, shared_grader
from mendgym.task import Task
from mendgym.verdict import Verdict
from mendgym.workspace.model import COMMAND_TIMEOUT_S

__all__ = ["Environment"]

_SUBMISSION_MARK = "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"


class Config(BaseModel):
    """The keys of mini-swe-agent's own `environment` table that have a meaning here. Others are ignored."""

    cwd: str = ROOT
    env: dict[str, str] = {}
    timeout: float = COMMAND_TIMEOUT_S


class Environment:
    def __init__(self, task: Task, settings: Mapping[str, Any] | None = None, **config: Any) -> None:
        """`settings` are the flags of `mendgym score`. The tests are run unless they say otherwise."""
        refuse_misplaced(config.keys() - {"timeout", "image"}, "in the second argument, as a dict")
        self.config = Config(**config)
        self._workspace = shared_grader({"run": True, **(settings or {})}).workspace(task)

    def execute(self, action: Mapping[str, Any], cwd: str = "", *, timeout: float | None = None) -> dict[str, Any]:
        variables = "".join(f"export {shlex.quote(f'{name}={value}')}; " for name, value in self.config.env.items())
        command = f"cd {shlex.quote(cwd or self.config.cwd)} || exit; {variables}{action.get('command', '')}"
        result = self._workspace.run(command, seconds := timeout or self.config.timeout)
        first, _, rest = result.output.lstrip().partition("\n")
        if first.strip() == _SUBMISSION_MARK and not result.exit_code:
            raise Submitted(
                {"role": "exit", "content": rest, "extra": {"exit_status": "Submitted", "submission": rest}}
            )
        if result.timed_out:
            problem = f"The command was stopped after {seconds:g} seconds."
            return {"output": result.output, "returncode": -1, "exception_info": problem}
        return {"output": result.output, "returncode": result.exit_code, "exception_info": ""}

    def grade(self) -> Verdict:
        """The verdict on the files as they stand, whatever text the agent submitted."""
        return self._workspace.grade()

    def cleanup(self) -> None:
        self._workspace.close()

    def get_template_vars(self, **given: Any) -> dict[str, Any]:
        return self.config.model_dump() | platform.uname()._asdict() | given

    def serialize(self) -> dict[str, Any]:
        about = {"environment": self.config.model_dump(mode="json"), "environment_type": f"{__name__}.Environment"}
        return {"info": {"config": about}}
