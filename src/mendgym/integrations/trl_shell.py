"""A shell episode as an environment of TRL, which offers each public method but `reset` as a tool."""

import asyncio

from mendgym.episodes.model import AgentSettings
from mendgym.episodes.shell import ShellEpisode
from mendgym.grade.model import Grading
from mendgym.integrations.scoring import read_task
from mendgym.policy.model import Completion


class Shell:
    """The tools are async so that a batch's commands run side by side. Each call counts as a turn."""

    def __init__(self, grader: Grading, settings: AgentSettings) -> None:
        self._grader, self._settings = grader, settings
        self._in_order = asyncio.Lock()  # TRL starts the calls of one reply together
        self.episode: ShellEpisode | None = None

    def reset(self, task: str, **_: object) -> str:
        if self.episode:
            self.episode.close()
        self.episode = ShellEpisode(read_task(task), self._grader, self._settings)
        return self.episode.start().prompt[0]["content"]

    async def bash(self, command: str) -> str:
        """Run a command in a new bash, in the project's root.

        Args:
            command: The command.
        """
        return await self._use("bash", command=command)

    async def edit(self, path: str, old: str, new: str) -> str:
        """Replace one passage of a file, or create a file.

        Args:
            path: The file.
            old: The text to replace, with enough around it to be unique. Empty to create the file.
            new: The text to put in its place.
        """
        return await self._use("edit", path=path, old=old, new=new)

    async def submit(self) -> str:
        """End the work, and hand in the files as they are."""
        return await self._use("submit")

    async def _use(self, tool: str, **arguments: str) -> str:
        assert self.episode, "TRL resets an environment before it uses it"
        call = Completion("", tool_calls=[{"function": {"name": tool, "arguments": arguments}}])
        async with self._in_order:
            return (await asyncio.to_thread(self.episode.step, call)).feedback
