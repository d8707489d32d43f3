"""Failures that are not the model's. A model's mistake is a `Verdict`, never one of these."""


class MendgymError(Exception):
    """Something went wrong on our side or in the user's set-up."""


class DataError(MendgymError):
    """Input cannot be used. The message names the file or task, the place and the cause."""


class ResumableError(MendgymError):
    """A long job stopped part of the way, and its finished work is kept. The command line adds how to go on."""


class MissingExtraError(MendgymError):
    """An optional dependency is not installed. The message gives the install command."""

    @classmethod
    def of(cls, extra: str, purpose: str) -> "MissingExtraError":
        return cls(f'{purpose} needs the "{extra}" extra. In a clone of mendgym, run: pip install ".[{extra}]"')
