"""The one exception that is shown to users without a traceback."""

import math
import re
from collections.abc import Iterable
from difflib import get_close_matches

# pathlib turns the two slashes into one. An unescaped password may hold anything, so it ends at the last @.
_URL_WITH_PASSWORD = re.compile(
    r"""(?P<scheme>\b[a-z][\w+.-]{1,30}):[/\\]{1,2}
    (?: (?:[^/\\\s:@]*:.*|[^/\\\s]+)@\S*
      | \S*[?&;][\w-]*(?:pass|pwd|token|secret|key|sig|auth|credential)[\w-]*=\S*
    )""",
    re.IGNORECASE | re.VERBOSE,
)


class OpenwaterError(Exception):
    """Something that the user can fix. The message names the cause and what to do next."""

    def __init__(self, message: str) -> None:
        super().__init__(without_passwords(message))


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence naming the valid names nearest to a mistyped one, or all of them if none is near."""
    names = sorted(set(valid))
    if nearest := get_close_matches(name, names, n=3):
        return f"Did you mean {' or '.join(nearest)}?"
    return f"Choose from: {', '.join(names)}."


def check_count(key: str, value: object, least: int) -> None:
    if type(value) is not int or value < least:
        raise OpenwaterError(f"{key} is a whole number of at least {least}, not {value}.")


def check_number(key: str, value: object, least: float, most: float = math.inf) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not least <= value <= most:
        span = f"from {least} to {most}" if math.isfinite(most) else f"of at least {least}"
        raise OpenwaterError(f"{key} is a number {span}, not {value}.")


def first_line(error: Exception) -> str:
    """Of a library's error, to end a sentence of ours."""
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__


def without_credentials(text: str) -> str:
    """Each URL cut down to its scheme and host: a stream's password or token may be anywhere else in it."""

    def host_only(url: re.Match[str]) -> str:
        scheme, authority, rest = url.groups()
        is_ambiguous = "@" in rest  # an unescaped password may hold a slash
        return scheme + ("…" if is_ambiguous else authority.rpartition("@")[2])

    return re.sub(r"(\w+://)([^/?#\n]*)(.*)", host_only, text)


def holds_password(text: str) -> bool:
    return bool(_URL_WITH_PASSWORD.search(text))


def without_passwords(message: str) -> str:
    """For any text that is about to be shown: it leaves links without a password or token as they are."""
    return _URL_WITH_PASSWORD.sub(r"\g<scheme>://…", message)


def check_format(source: object, found: int, newest: int) -> None:
    """Refuses a stored file that a later openwater wrote."""
    if found > newest:
        raise OpenwaterError(
            f"{source} has format {found}, and this openwater reads up to {newest}. Upgrade it."
        )
