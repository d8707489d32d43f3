"""Replies as a model that is stuck writes them. Run alone, it scores each under a cap on memory and CPU time."""

import resource
import time

import mendgym

N = 100_000
HEAD = "--- a/m.py\n+++ b/m.py\n"
FILE = "".join(f"def f{n}(x):\n    y = x + {n}\n    return y\n\n\n" for n in range(1_000))
OPEN = HEAD + "@@ -1,2 +1,2 @@\n def f0(x):\n-    y = x + 0\n"
LINES = [
    *(
        "```",
        "```diff",
        "```diff\n```",
        "@@",
        "@@ -1 +1 @@",
        "@@ -1 +1 @@\n-a\n+b",
        "",
        " ",
        "word",
        "\\ No newline at end of file",
        "- item",
    ),
    *(
        "--- a/m.py",
        "+++ b/m.py",
        HEAD,
        "diff --git a/m.py b/m.py",
        "<think>",
        "</think>",
        "<think></think>",
        "<answer>",
        "<answer></answer>",
        "<patch></patch>",
    ),
    *(
        "<<<<<<< SEARCH",
        "=======",
        ">>>>>>> REPLACE",
        "*** Begin Patch",
        "*** Begin Patch\n*** End Patch",
        "*** Update File: m.py",
        "word\n+a",
        "\n+a",
        "word\n",
    ),
    *(
        "+    x = 1",
        "-    return y",
        "     return y",
        "+    (",
        "+    if x:",
        '+    """',
        "+def g(): pass",
        "+    return y",
        "+    # no",
        "+    x = x + \\",
        "+    else:",
    ),
]
REPLIES = {
    **{f"{line!r} after {start!r}": (start, line + "\n", N) for line in LINES for start in ("", OPEN)},
    **{
        f"{piece!r} in one line": (OPEN + "+    x = ", piece, N)
        for piece in ("(", "-", "a.", "1+", "[0]", "'", "\\", " ", "f(", "not ", "<think>", "`", "x if x else ", "a b ")
    },
    **{
        f"{piece!r} after {start!r}": (start, piece, N)
        for piece in ("a/", "../", " ", '"', "\\", "@")
        for start in ("--- a/m.py\n+++ ", "diff --git ", HEAD + "@@ ")
    },
}


def capped(seconds):
    """The kernel ends the process if it uses this much more CPU time."""
    resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time() + seconds), resource.RLIM_INFINITY))


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
    task = mendgym.Task(id="t", files={"m.py": FILE}, gold=OPEN + "+    y = x - 1\n")
    for name, (start, piece, count) in REPLIES.items():
        capped(30)
        began = time.process_time()
        print(name, end="\t", flush=True)
        verdict = mendgym.score(task, start + piece * count + "\n")
        print(verdict.outcome, verdict.reward, f"{time.process_time() - began:.2f}", sep="\t")
