import re

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Spells out what a terminal would act on instead of showing, so that a peer's text is one harmless line."""
    return _CONTROLS.sub(lambda control: f"\\u{ord(control[0]):04x}", text)
