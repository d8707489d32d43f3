"""What Node's, Go's and Rust's tools write into a tree unasked, when they only build it or run its tests."""

import posixpath
import re
from collections.abc import Sequence

from mendgym.languages import LANGUAGES
from mendgym.patch.change import FileChange

_DERIVED_FROM = {lock: manifest for language in LANGUAGES for lock, manifest in language.lock_files.items()}
_OUTPUT = re.compile(
    r"(.*/)?(\.eslintcache|[^/]*\.tsbuildinfo|[^/]*\.timestamp-[\w-]+\.mjs|[^/]*\.(snap\.new|pending-snap)"
    r"|(npm-debug|yarn-error)\.log|[^/]*\.proptest-regressions|(proptest-regressions|\.tap)/.*)"
)
# A folder that has one of these holds a report of coverage. Its name alone would not tell it from source code.
_COVERAGE_REPORT = re.compile(
    r"((?:.*/)?\.?coverage/)(lcov\.info|(clover|cobertura-coverage)\.xml|coverage-\w+\.json|prettify\.js|tmp/coverage-.*)"
)


def without_by_products(changes: Sequence[FileChange]) -> list[FileChange]:
    """Leave out new reports and caches, and the project's lock files where no manifest changed with them."""
    changed_names = {posixpath.basename(change.path) for change in changes}
    reports = tuple({found[1] for change in changes if (found := _COVERAGE_REPORT.fullmatch(change.path))})

    def is_by_product(change: FileChange) -> bool:
        if manifest := _DERIVED_FROM.get(posixpath.basename(change.path)):
            # A deeper one that was there before may be a template or a fixture.
            is_the_tools = change.source is None or "/" not in change.path
            return is_the_tools and manifest not in changed_names
        is_output = bool(_OUTPUT.fullmatch(change.path)) or change.path.startswith(reports)
        return is_output and change.source is None

    return [change for change in changes if not is_by_product(change)]
