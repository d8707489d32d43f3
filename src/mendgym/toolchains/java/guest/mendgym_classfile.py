"""Read from a class file what other classes are compiled against."""

import struct
from typing import Any, Dict, List, NamedTuple, Set, Tuple

_TEXT, _LONG, _DOUBLE = 1, 5, 6
_SIZES = {3: 4, 4: 4, 5: 8, 6: 8, 7: 2, 8: 2, 9: 4, 10: 4, 11: 4, 12: 4, 15: 3, 16: 2, 17: 4, 18: 4, 19: 2, 20: 2}
_NAMES_A_TEXT = (7, 8)
_PRIVATE_OR_SYNTHETIC, _ABSTRACT = 0x1002, 0x400
_OF_THE_INTERFACE = ("ConstantValue", "Signature", "Exceptions", "PermittedSubclasses")


class ClassFile(NamedTuple):
    source: str
    """The name of the file that it was compiled from, if it says."""
    interface: Set[Tuple[str, str]]
    """Each declaration, with the word by which other code would use it."""


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data, self._at = data, 8
        self._pool: Dict[int, Tuple[int, bytes]] = {}
        index, count = 1, self.number()
        while index < count:
            tag = self._take(1)[0]
            self._pool[index] = tag, self._take(self.number() if tag == _TEXT else _SIZES[tag])
            index += 2 if tag in (_LONG, _DOUBLE) else 1

    def number(self) -> int:
        return int.from_bytes(self._take(2), "big")

    def constant(self, index: int) -> str:
        tag, value = self._pool.get(index, (_TEXT, b""))
        if tag in _NAMES_A_TEXT:
            return self.constant(int.from_bytes(value, "big"))
        return value.decode("utf-8", "backslashreplace") if tag == _TEXT else value.hex()

    def attributes(self) -> Dict[str, List[str]]:
        """The constants in those that matter here."""
        found = {}
        for _ in range(self.number()):
            name, body = self.constant(self.number()), self._take(int.from_bytes(self._take(4), "big"))
            if name in (*_OF_THE_INTERFACE, "SourceFile"):
                indexes: Any = struct.unpack(f">{len(body) // 2}H", body)
                found[name] = [self.constant(index) for index in (indexes[1:] if len(indexes) > 1 else indexes)]
        return found

    def _take(self, size: int) -> bytes:
        self._at += size
        return self._data[self._at - size : self._at]


def read_class(data: bytes) -> ClassFile:
    reader = _Reader(data)
    flags, name, parent = reader.number(), reader.constant(reader.number()), reader.constant(reader.number())
    parents = [parent, *(reader.constant(reader.number()) for _ in range(reader.number()))]
    simple = name.rpartition("/")[2].rpartition("$")[2]
    interface: Set[Tuple[str, str]] = set()
    for _ in range(2):  # its fields, and then its methods
        for _ in range(reader.number()):
            access, member, types = reader.number(), reader.constant(reader.number()), reader.constant(reader.number())
            declaration = repr((name, access, member, types, sorted(reader.attributes().items())))
            if not access & _PRIVATE_OR_SYNTHETIC and member != "<clinit>":
                words = [member, simple] if member == "<init>" or access & _ABSTRACT else [member]
                words += ["extends", "implements"] if access & _ABSTRACT else []  # an heir may name only its parent
                interface.update((word, declaration) for word in words)
    attributes = reader.attributes()
    source = attributes.pop("SourceFile", [""])[0]
    interface.add((simple, repr((name, flags, parents, sorted(attributes.items())))))
    return ClassFile(source, set() if simple[:1].isdigit() else interface)  # no one can name an anonymous class
