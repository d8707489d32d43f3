"""Read and shorten a Python traceback."""

import re
from collections.abc import Container

FRAME = re.compile(r'^  File "(.*)", line (\d+).*\n(?:    .*\n)*', re.M)


def without_middle_frames(trace: str, own: Container[str]) -> str:
    """Keep the frames of these files and the innermost one, without the lines of carets."""
    frames = list(FRAME.finditer(trace))
    last = frames[-1].start() if frames else 0
    kept = FRAME.sub(lambda frame: frame[0] if frame[1] in own or frame.start() == last else "  ...\n", trace)
    return re.sub(r"(?m)(^  \.\.\.\n)+", "  ...\n", re.sub(r"(?m)^ +[~^]+\n", "", kept))


def message_of(trace: str) -> str:
    """All that follows the last frame."""
    frames = list(FRAME.finditer(trace))
    return trace[frames[-1].end() if frames else 0 :]
