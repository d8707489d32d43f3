"""Take a task's statement from the GitHub issues that its commit or pull request closes."""

import json
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from http import HTTPStatus
from typing import TYPE_CHECKING, Any
from urllib.parse import urljoin, urlsplit

from mendgym.errors import DataError, MendgymError
from mendgym.mining.changes import leaks_fix
from mendgym.task import Task
from mendgym.web import get, retried, retry_after

if TYPE_CHECKING:
    from httpx import Response

_CLOSES = r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):?\s+(?:(?:{repo})?#|gh-|https?://[^\s/]+/{repo}/issues/)(\d+)"
_MAX_TRIES = 6
_MAX_ISSUES = 5
_SECONDARY_LIMIT_WAIT_S = 60
_ABSENT = (HTTPStatus.NOT_FOUND, HTTPStatus.GONE, HTTPStatus.CONFLICT, HTTPStatus.UNPROCESSABLE_ENTITY)


@dataclass(frozen=True)
class GitHub:
    """Makes one request at a time, as GitHub asks."""

    repo: str
    token: str = field(repr=False)
    api: str
    wait: Callable[[float], None] = time.sleep

    def check(self) -> None:
        if self._get(self._url(""))[0] is None:
            raise DataError(f"GitHub has no repository {self.repo} that this token may read.")

    def with_linked_issues(self, task: Task) -> Task:
        """The task as it is, if it closes no issue that was open before it."""
        texts = [task.statement]
        for pull in self._pages(f"/commits/{task.extra['commit']}/pulls?per_page=100"):
            if pull.get("merged_at"):
                texts += [pull.get("title") or "", pull.get("body") or ""]
        numbers = re.findall(_CLOSES.format(repo=re.escape(self.repo)), _without_comments("\n".join(texts)), re.I)
        found = (self._get(self._url(f"/issues/{number}"))[0] for number in list(dict.fromkeys(numbers))[:_MAX_ISSUES])
        fixed_at = datetime.fromisoformat(task.extra["created_at"])
        issues = [issue for issue in found if issue and "pull_request" not in issue]
        issues = [issue for issue in issues if datetime.fromisoformat(issue["created_at"]) <= fixed_at]
        if not issues:
            return task
        reports = (f"{issue['title']}\n\n{_without_comments(issue['body'] or '')}".strip() for issue in issues)
        statement = "\n\n".join(reports)
        extra = {
            "statement_source": "issue",
            "issue_numbers": [issue["number"] for issue in issues],
            "leaks_fix": leaks_fix(statement, task.gold),
        }
        return replace(task, statement=statement, extra={**task.extra, **extra})

    def _url(self, path: str) -> str:
        return f"{self.api.rstrip('/')}/repos/{self.repo}{path}"

    def _pages(self, path: str) -> Iterator[dict[str, Any]]:
        url: str | None = self._url(path)
        while url:
            page, url = self._get(url)
            yield from page or ()

    def _get(self, url: str) -> tuple[Any, str | None]:
        """A resource, or None if there is none, and the URL of its next page. A redirect counts as a try."""

        def send() -> "Response":
            nonlocal url
            response = self._request(url)
            if _is_redirect(response):
                url = urljoin(url, response.headers["Location"])
            return response

        def sleep(seconds: float) -> None:
            if seconds:
                self.wait(seconds)

        response = retried(send, lambda response, tries: _pause(response, tries) if tries < _MAX_TRIES else None, sleep)
        status = response.status_code
        if status == HTTPStatus.OK:
            try:
                return json.loads(response.text), response.links.get("next", {}).get("url")
            except ValueError as error:
                raise MendgymError(f"{url} did not answer with JSON. Is it GitHub's API?") from error
        if status in _ABSENT:
            return None, None
        if _pause(response, _MAX_TRIES) is None:
            raise DataError(f"GitHub refused {url} with status {status}. Check GITHUB_TOKEN and its permissions.")
        cause = status or response.text
        raise MendgymError(f"GitHub did not serve {url} in {_MAX_TRIES} tries ({cause}). Go on with --resume.")

    def _request(self, url: str) -> "Response":
        if urlsplit(url)[:2] != urlsplit(self.api)[:2]:
            raise MendgymError(f"GitHub pointed to another host ({urlsplit(url).netloc}); it gets no token.")
        headers = {
            "Accept": "application/vnd.github+json",
            "Authorization": f"Bearer {self.token}",
            "User-Agent": "mendgym",
            "X-GitHub-Api-Version": "2022-11-28",
        }
        return get(url, headers, timeout_s=30)


def _is_redirect(response: "Response") -> bool:
    return response.is_redirect and "Location" in response.headers


def _pause(response: "Response", tries: int) -> float | None:
    """How long GitHub's documentation says to wait, or None if another try will not help."""
    status, headers, backoff = response.status_code, response.headers, 2.0 ** (tries - 1)
    if _is_redirect(response):
        return 0
    if status == 0 or status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        return backoff
    if status not in (HTTPStatus.FORBIDDEN, HTTPStatus.TOO_MANY_REQUESTS):
        return None
    if (asked := retry_after(headers.get("Retry-After", ""))) is not None:
        return asked
    if headers.get("X-RateLimit-Remaining") == "0" and headers.get("X-RateLimit-Reset", "").isdigit():
        return max(0.0, int(headers["X-RateLimit-Reset"]) - time.time()) + 1
    is_limited = status == HTTPStatus.TOO_MANY_REQUESTS or "rate limit" in response.text.lower()
    return _SECONDARY_LIMIT_WAIT_S * backoff if is_limited else None


def _without_comments(text: str) -> str:
    """Templates leave their instructions behind as HTML comments."""
    return re.sub(r"<!--.*?-->", "", text.replace("\r\n", "\n"), flags=re.S).strip()
