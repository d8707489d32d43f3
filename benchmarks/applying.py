"""How many replies, as models typed them, does mendgym apply, and how many does git?"""

import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import corpus

import mendgym
from mendgym.patch.parse import diff_text


def git_accepts(files, reply, *flags):
    try:
        patch = diff_text(reply).strip("\n") + "\n"
    except mendgym.PatchError:
        return False
    with tempfile.TemporaryDirectory() as folder:
        for path, text in files.items():
            Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, path).write_bytes(text.encode())
        return not subprocess.run(
            ["git", "apply", *flags], input=patch.encode(), cwd=folder, capture_output=True
        ).returncode


if __name__ == "__main__":
    folder = corpus.arguments(__doc__).parse_args().corpus
    tasks, replies, counts = corpus.tasks(folder), corpus.rows(folder, "raw"), Counter()
    for row in replies:
        files, reply = tasks[row["instance_id"]].files, row["completion"]
        plain = git_accepts(files, reply)
        counts.update(
            {"git apply": plain, "git apply, then --recount": plain or git_accepts(files, reply, "--recount")}
        )
        try:
            mendgym.apply_reply(files, reply)
            counts["mendgym"] += 1
        except mendgym.PatchError as error:
            counts[f"mendgym refuses: {error.kind}"] += 1
    corpus.print_table(["", f"Of {len(replies)} replies"], sorted(counts.items()))
