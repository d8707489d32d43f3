"""A scripted model for the real harnesses: it reads a file, edits it and runs tests, each with the harness's own tools."""

import json
import shlex


def calling(name, turn=0, **arguments):
    call = {"id": f"call_{turn}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return {"message": {"role": "assistant", "content": None, "tool_calls": [call]}, "finish_reason": "tool_calls"}


def tools_of(request):
    """By name, each tool's parameters."""
    functions = (tool["function"] for tool in request.get("tools", ()))
    return {function["name"]: function["parameters"].get("properties", {}) for function in functions}


def in_shell(tools, command):
    if "exec_command" in tools:
        return "exec_command", {"cmd": command, "yield_time_ms": 30_000}
    return "bash", {"command": command} | ({"description": "A step"} if "description" in tools["bash"] else {})


def reading(tools, path):
    if "read" not in tools:
        return in_shell(tools, f"cat {path}")
    return "read", {"filePath" if "filePath" in tools["read"] else "path": path}


def editing(tools, path, old, new):
    """`old` and `new` are whole lines."""
    if "exec_command" in tools:
        lines = [sign + line for sign, text in (("-", old), ("+", new)) for line in text.splitlines()]
        patch = "\n".join(["*** Begin Patch", f"*** Update File: {path}", "@@", *lines, "*** End Patch\n"])
        return (
            ("apply_patch", {"input": patch})
            if "apply_patch" in tools
            else in_shell(tools, f"apply_patch <<'END'\n{patch}END")
        )
    if "edit" not in tools:
        code = f"import pathlib; p = pathlib.Path({path!r}); p.write_text(p.read_text().replace({old!r}, {new!r}))"
        return in_shell(tools, f"python -c {shlex.quote(code)}")
    if "edits" in tools["edit"]:
        return "edit", {"path": path, "edits": [{"oldText": old, "newText": new}]}
    return "edit", {"filePath": path, "oldString": old, "newString": new}


def repairing(edits, test_command):
    """The model, for `model_server`. Each edit is a path, its old lines and its new ones."""

    def answer(request):
        tools, turn = tools_of(request), sum(message["role"] == "assistant" for message in request["messages"])
        steps = [reading(tools, edits[0][0]), *(editing(tools, *edit) for edit in edits), in_shell(tools, test_command)]
        if [*tools] == ["bash"]:
            steps.append(in_shell(tools, "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"))
        return calling(steps[turn][0], turn, **steps[turn][1]) if turn < len(steps) else "Fixed."

    return answer
