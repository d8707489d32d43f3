"""An agent's tools. Whatever the model gets wrong comes back as text."""

import posixpath
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from mendgym.episodes.model import AgentSettings
from mendgym.patch.apply import Applied, apply_patch
from mendgym.patch.model import FileEdit, Patch, PatchError, Refusal, clip
from mendgym.patch.parse import parse_reply
from mendgym.patch.toolcalls import Call
from mendgym.similarity.reading import Reading
from mendgym.workspace.model import Workspace

ROOT = "/testbed"
_TOOLS = {
    "bash": ("Run a command in a new bash, in the project's root.", {"command": "The command."}),
    "edit": (
        "Replace one passage of a file, or create a file.",
        {
            "path": "The file.",
            "old": "The text to replace, with enough around it to be unique. Empty to create the file.",
            "new": "The text to put in its place.",
        },
    ),
    "submit": ("End the work, and hand in the files as they are.", {}),
}
SCHEMAS = tuple(
    {
        "type": "function",
        "function": {
            "name": name,
            "description": description,
            "parameters": {
                "type": "object",
                "properties": {key: {"type": "string", "description": about} for key, about in parameters.items()},
                "required": [*parameters],
            },
        },
    }
    for name, (description, parameters) in _TOOLS.items()
)


@dataclass
class Toolbox:
    """Raises `MendgymError` only if the sandbox cannot be made, or has died."""

    workspace: Callable[[], Workspace]
    settings: AgentSettings
    submitted: bool = False

    def use(self, call: Call) -> str:
        if self.submitted:
            return "The work has been submitted, so nothing more is run."
        if call.name not in _TOOLS:
            return f"There is no tool {clip(call.name)!r}. The tools are {', '.join(_TOOLS)}."
        wanted = _TOOLS[call.name][1]
        given = call.arguments if isinstance(call.arguments, Mapping) else {}
        if not all(isinstance(given.get(name), str) for name in wanted):
            return f"{call.name} needs a JSON object with text for: {', '.join(wanted)}."
        tool: Callable[..., str] = getattr(self, f"_{call.name}")
        return tool(*(given[name] for name in wanted))

    def _bash(self, command: str) -> str:
        mark = secrets.token_hex(8)
        if command.strip() == "submit":
            return self._submit()
        if "submit" in command:
            command = f"submit() {{ echo {mark}; exit 0; }}; {command}"
        result = self.workspace().run(command, self.settings.command_timeout)
        output, self.submitted = result.output.removesuffix(f"{mark}\n"), result.output.endswith(f"{mark}\n")
        ending = f"[exit code {result.exit_code}]" if result.exit_code else ""
        if result.timed_out:
            ending = f"[stopped after {self.settings.command_timeout:g} seconds]"
        shown = _shortened(output, self.settings.output_chars).rstrip()
        return "\n".join(filter(None, [shown, ending])) or "[no output]"

    def _edit(self, path: str, old: str, new: str) -> str:
        name = posixpath.basename(path)
        edit = FileEdit(name if old else None, name, swap=(old, new))
        try:
            return self._apply(Patch((edit,)), {name: path})
        except PatchError as error:
            return f"{path} was not changed. {error}"

    def patch(self, text: str) -> str:
        """Raises `PatchError`, since the command that follows a patch counts on it."""
        edits = tuple(
            replace(e, source=_relative(e.source), target=_relative(e.target)) for e in parse_reply(text).edits
        )
        return self._apply(Patch(edits), {path: path for edit in edits for path in (edit.source, edit.target) if path})

    def _apply(self, patch: Patch, places: Mapping[str, str]) -> str:
        """`places` says where each path of the patch is."""
        workspace = self.workspace()
        found = workspace.read(places.values())
        files, repairs = apply_patch({name: found[place] for name, place in places.items() if place in found}, patch)
        changes = {places.get(name, name): text for name, text in Applied(files, repairs).changes.items()}
        if refusal := workspace.write(changes):
            raise PatchError(Refusal.DOES_NOT_APPLY, refusal)
        told = f"Changed {', '.join(changes) or 'nothing'}."
        if broken := Reading(files).code(lambda path: True).syntax_error:
            told += f" It now has a syntax error: {broken}."
        return told

    def _submit(self) -> str:
        self.submitted = True
        return "Submitted."


def _relative(path: str | None) -> str | None:
    return path and path.removeprefix(f"{ROOT}/")


def _shortened(output: str, most: int) -> str:
    if len(output) <= most:
        return output
    return f"{output[: most // 2]}\n[the middle of a long output is left out]\n{output[len(output) - most // 2 :]}"
