"""The day whose packages a project without a lock file gets."""

from datetime import date, timedelta


def shared_day(as_of: str) -> str:
    """The last day of that day's quarter, so that its commits share their packages. Until then, the day itself."""
    if not as_of:
        return ""
    day = date.fromisoformat(as_of)
    end = (date(day.year, (day.month + 2) // 3 * 3, 28) + timedelta(4)).replace(day=1) - timedelta(1)
    return str(end) if end < date.today() else as_of
