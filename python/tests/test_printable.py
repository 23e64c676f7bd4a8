import pytest
from covey_client import CoveyError, scaled
from covey_client.errors import TimedOut
from covey_client.site import log

HOSTILE = "größe\x1b]0;title\x07\x9b2J\n\u202e"
ESCAPED = r"größe\u001b]0;title\u0007\u009b2J\u000a\u202e"


def test_an_error_escapes_a_peers_text():
    with pytest.raises(CoveyError) as refusal:
        scaled({"columns": [{"name": HOSTILE, "type": "text"}]}, ["a"], [[1]])
    assert ESCAPED in str(refusal.value)
    assert str(TimedOut(HOSTILE)) == ESCAPED


def test_the_log_escapes_a_peers_text(caplog):
    log.warning("Refused: %s", HOSTILE)
    assert caplog.messages == [f"Refused: {ESCAPED}"]
