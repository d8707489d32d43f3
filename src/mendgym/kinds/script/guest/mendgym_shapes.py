"""Give a call's result another shape."""

from types import SimpleNamespace
from typing import Any, Iterator, List

from mendgym_gates import frameless, is_user

Path = List[List[Any]]  # each step is ["attribute", name] or ["item", key]


def reshaped(result: Any, old: Path, new: Path) -> Any:
    """`new` leads to what `old` led to, and `old` leads nowhere."""
    if len(new) > len(old) and new[-len(old) :] == old:
        return _nested(new[: -len(old)], result, type(result).__name__)
    if old[0] == new[0] and old[1:] and new[1:]:
        return _with_step(result, old[0], old[0], reshaped(_follow(result, old[:1]), old[1:], new[1:]))
    return _with_step(result, old[0], new[0], _nested(new[1:], _follow(result, old), "Fields"))


def _follow(value: Any, path: Path) -> Any:
    for kind, key in path:
        value = getattr(value, key) if kind == "attribute" else value[key]
    return value


def _nested(path: Path, value: Any, name: str) -> Any:
    for kind, key in reversed(path):
        if kind == "attribute":
            value = type(name, (SimpleNamespace,), {"__module__": SimpleNamespace.__module__})(**{key: value})
        else:
            value = {key: value} if isinstance(key, str) else (None,) * max(0, key) + (value,)
    return value


def _with_step(result: Any, gone: List[Any], come: List[Any], value: Any) -> Any:
    """A stand-in for the result. A field that gets another name loses the old one both as attribute and as item."""
    is_renamed = gone[1] != come[1]

    def is_gone(step: List[Any]) -> bool:
        return (step == gone or (is_renamed and step[1] == gone[1])) and is_user()

    def fields() -> List[Any]:
        keys = list(result.keys()) if hasattr(result, "keys") else list(getattr(result, "_fields", ()))
        return [come[1] if key == gone[1] and is_user() else key for key in keys]

    class Result:
        @frameless
        def __getattr__(self, name: str) -> Any:
            if ["attribute", name] == come:
                return value
            if is_gone(["attribute", name]):
                raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'")
            return fields if name == "keys" and hasattr(result, "keys") else getattr(result, name)

        @frameless
        def __getitem__(self, key: Any) -> Any:
            if ["item", key] == come or (is_renamed and key == come[1]):
                return value
            if is_gone(["item", key]):
                raise KeyError(key)
            return result[key]

        def __iter__(self) -> Iterator[Any]:
            return iter(fields() if hasattr(result, "keys") else result)

        @frameless
        def __len__(self) -> int:
            return len(result)

        def __dir__(self) -> List[str]:
            added = [come[1]] if come[0] == "attribute" else []
            return [name for name in dir(result) if not is_gone(["attribute", name])] + added

        def __repr__(self) -> str:
            return f"{type(self).__name__}({', '.join(map(str, fields()))})"

    Result.__name__ = Result.__qualname__ = type(result).__name__
    Result.__module__ = type(result).__module__
    return Result()
