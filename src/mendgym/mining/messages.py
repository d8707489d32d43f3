"""What a commit's message says about it."""

import re

from mendgym.mining.history import Commit

_BOT = re.compile(
    r"\[bot\]|\b(dependabot|renovate|pre-commit-ci|github-actions|pyup|weblate|transifex)\b|[-_ <]bot[ @>]", re.I
)
_REVERT = re.compile(r"revert(ed|ing|s)?\b", re.I)
_REVERTED = re.compile(r"This reverts commit ([0-9a-f]{40,64})")
_BUMP = re.compile(
    r"(\w+(\(\w+\))?: )?(bump(ed|ing)?\b.*(version|\d+\.\d)"
    r"|(prepare |start )?(release|version|releasing) (version )?v?\d+\.\d|v?\d+\.\d+\S*$)",
    re.I,
)
_MERGED_REQUEST = re.compile(
    r"Merge pull request #(\d+)|Merged in \S+ \(pull request #(\d+)\)|(?s:.*)\nSee merge request \S*!(\d+)"
)
_SQUASHED_REQUEST = re.compile(r" ?\(#(\d+)\)$")
_TRAILER = re.compile(
    r"(?im)^([a-z]+(-[a-z]+)*-by|change-id|git-svn-id|cc):.*\n?|^\(cherry picked from .*\n?|^See merge request .*"
)


def subject(commit: Commit) -> str:
    return commit.message.strip().partition("\n")[0]


def pull_request(commit: Commit) -> int | None:
    """The number of the pull request that the commit merges or squashes."""
    if len(commit.parents) > 1 and (merged := _MERGED_REQUEST.match(commit.message)):
        return int(next(filter(None, merged.groups())))
    squashed = _SQUASHED_REQUEST.search(subject(commit))
    return int(squashed[1]) if squashed else None


def reverted_commits(commit: Commit) -> list[str]:
    return _REVERTED.findall(commit.message)


def own_words(message: str) -> str:
    """A message without a merge's boilerplate, trailers or pull request number."""
    title, _, body = message.strip().partition("\n")
    is_boilerplate = title.startswith(("Merge pull request ", "Merge branch ", "Merged in "))
    title = "" if is_boilerplate else _SQUASHED_REQUEST.sub("", title)
    return _TRAILER.sub("", f"{title}\n{body}").strip()


def reason_to_skip(commit: Commit) -> str | None:
    title = own_words(commit.message).partition("\n")[0]
    is_merge = len(commit.parents) > 1
    if not commit.parents:
        return "no parent commit"
    if is_merge and pull_request(commit) is None:
        return "merge of a branch"
    # A bot that merges someone else's pull request is not its author.
    if _BOT.search(subject(commit) if is_merge else commit.author):
        return "bot"
    if _REVERT.match(title) or reverted_commits(commit):
        return "revert"
    return "version bump" if _BUMP.match(title) else None
