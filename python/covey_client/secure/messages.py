"""Checks the form of the server's four messages in a secure sum."""

import re
from collections.abc import Callable
from typing import Any

from ..errors import Refused
from ..storage import ASSIGNMENT_ID

Check = Callable[[Any], bool]


def _text(pattern: str) -> Check:
    return lambda value: isinstance(value, str) and re.fullmatch(pattern, value, re.ASCII) is not None


_is_attempt = _text(r"[0-9a-f]{32}")
_is_client = _text(r"[A-Za-z0-9][\w.-]{0,63}")
_is_key = _text(r"[\w-]{43}")
_is_box = _text(r"[\w-]{110}")
"""Two shares of 33 bytes and a tag of 16, in base64url."""


def _by_client(check: Check) -> Check:
    return lambda value: isinstance(value, dict) and all(map(_is_client, value)) and all(map(check, value.values()))


def _are_public_keys(value: Any) -> bool:
    return isinstance(value, dict) and set(value) == {"maskKey", "channelKey"} and all(map(_is_key, value.values()))


_FIELDS_BY_STAGE: dict[str, dict[str, Check]] = {
    "keys": {"attempt": _is_attempt, "held": _text(ASSIGNMENT_ID.pattern)},
    "shares": {
        "attempt": _is_attempt,
        "cohort": lambda value: type(value) is int and 0 < value < 2**53,
        "neighbours": _by_client(_are_public_keys),
    },
    "masked": {"attempt": _is_attempt, "boxes": _by_client(_is_box)},
    "unmask": {
        "attempt": _is_attempt,
        "survivors": lambda value: isinstance(value, list) and all(map(_is_client, value)),
    },
}


def parse_message(stage: str, request: Any) -> dict[str, Any]:
    """A stage's request, with the stage's name as its first field."""
    fields = _FIELDS_BY_STAGE.get(stage)
    if fields is None:
        raise Refused("a secure sum has no such stage")
    if not isinstance(request, dict) or set(request) != set(fields):
        raise Refused(f'"{stage}" must have the fields {", ".join(fields)}')
    for name, check in fields.items():
        if not check(request[name]):
            raise Refused(f'"{name}" does not fit its schema')
    return {"stage": stage, **{name: request[name] for name in fields}}
