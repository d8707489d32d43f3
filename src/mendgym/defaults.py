"""Defaults that can be told from the same value given by the user.

`Limits().timeout_s` and `Limits(timeout_s=300).timeout_s` are both 300, but only the second outranks a task's own
limit. A default is an ordinary number or string of a marked type, so the mark survives `replace` and pickling.
"""


class DefaultInt(int):
    pass


class DefaultFloat(float):
    pass


class DefaultStr(str):
    __slots__ = ()


def is_given(value: object) -> bool:
    return not isinstance(value, DefaultInt | DefaultFloat | DefaultStr)
