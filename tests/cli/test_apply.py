import os
from pathlib import Path

import pytest
from support import diff, git, mendgym, read_files, write_files

from mendgym import apply_reply
from mendgym.trees.folder import FolderTree

BEFORE = {"run.sh": "echo caf\udce9\necho 1\n", "old.txt": "old\n", "z.txt": "z\n"}
AFTER = {"run.sh": "echo caf\udce9\necho 2\n", "new/deep/file.txt": "new\n", "z.txt": "zz\n"}


@pytest.fixture
def folder(tmp_path):
    write_files(tmp_path / "tree", BEFORE)
    (tmp_path / "tree" / "run.sh").chmod(0o750)
    return tmp_path / "tree"


def apply(folder, reply, *flags, status=0):
    write_files(folder.parent, {"reply.md": reply})
    return mendgym(
        "apply", folder.parent / "reply.md", "--dir", folder, *flags, status=status, errors="surrogateescape"
    )


def test_apply_keeps_bytes_and_modes(folder):
    apply(folder, diff(BEFORE, AFTER) + "diff --git a/z.txt b/z.txt\nold mode 100644\nnew mode 100755\n")
    assert read_files(folder) == AFTER
    assert (folder / "run.sh").stat().st_mode & 0o777 == 0o750
    assert os.access(folder / "z.txt", os.X_OK)


def test_check_changes_nothing_and_prints_a_diff_for_git(folder):
    printed = apply(folder, diff(BEFORE, AFTER), "--check").stdout
    assert read_files(folder) == BEFORE
    git(folder, "apply", stdin=printed)
    assert read_files(folder) == AFTER


def test_a_refusal_leaves_the_folder_untouched(folder):
    done = apply(folder, diff(BEFORE | {"z.txt": "z z\n"}, AFTER), status=1)
    assert "1 | z" in done.stderr
    assert read_files(folder) == BEFORE


@pytest.mark.parametrize("path", ["out/new.txt", "out/secret.txt", "alias.txt", "dangling"])
def test_symbolic_links_are_never_followed(folder, path):
    outside = folder.parent / "outside"
    write_files(outside, {"secret.txt": "s\n"})
    (folder / "out").symlink_to(outside)
    (folder / "alias.txt").symlink_to(outside / "secret.txt")
    (folder / "dangling").symlink_to(outside / "absent")
    before = {path: "s\n"} if (folder / path).exists() else {}
    assert "unsafe_path" in apply(folder, diff(before, {path: "x\n"}), status=1).stderr
    assert read_files(outside) == {"secret.txt": "s\n"}


@pytest.mark.parametrize("failing_step", range(6))
def test_a_failure_while_writing_is_rolled_back(folder, monkeypatch, failing_step):
    steps, rename = iter(range(100)), Path.rename

    def flaky(self, target):
        if next(steps) == failing_step:
            raise OSError("no space")
        return rename(self, target)

    monkeypatch.setattr(Path, "rename", flaky)
    tree = FolderTree(folder)
    with pytest.raises(OSError, match="no space"):
        tree.write(apply_reply(tree, diff(BEFORE, AFTER)))
    assert read_files(folder) == BEFORE
    assert sorted(path.name for path in folder.iterdir()) == sorted(BEFORE)
