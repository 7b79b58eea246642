"""The errors that users read. Each is shown as its message alone, with no traceback."""

import difflib
from collections.abc import Iterable


class LauncherError(Exception):
    """A failure whose message says what is wrong, with the values, and what to do."""

    exit_status = 1
    repeatable = True  # a restart would only meet it again


class ConfigError(LauncherError):
    """Bad config or input, found before any rank starts."""

    exit_status = 2


class PeerLost(LauncherError):
    """Another rank stopped answering. The cause lies with that rank, not with this one."""

    repeatable = False


def suggest(word: str, options: Iterable[str]) -> str:
    """Return a sentence that offers the nearest spelling of `word`, or lists the options."""
    by_folded = {option.casefold(): option for option in options}
    nearest = difflib.get_close_matches(word.casefold(), by_folded, n=1)
    if nearest:
        return f"Did you mean {by_folded[nearest[0]]}?"
    return f"Choose from: {', '.join(sorted(by_folded.values()))}."
