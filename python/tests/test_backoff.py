import socket

import pytest
from covey_client import channel
from covey_client.connection import Connection
from covey_client.errors import Disconnected, TimedOut
from covey_client.invitation import parse
from covey_client.site import backoff_seconds


def test_the_jitter_widens_only_after_a_second_timeout():
    tries = (1, 2, 3, 50)
    assert [backoff_seconds(failures, False, 1) for failures in tries] == pytest.approx([0.1, 0.2, 0.4, 2])
    assert [backoff_seconds(failures, True, 1) for failures in tries] == pytest.approx([0.1, 20.2, 40.4, 62])


@pytest.mark.parametrize("form", ["127.0.0.1:{}", f"covey://127.0.0.1:{{}}/ca/{'0' * 48}"])
@pytest.mark.parametrize("listening", [True, False])
def test_a_timeout_is_told_from_a_refused_connection(form, listening, monkeypatch):
    monkeypatch.setattr(channel, "_HANDSHAKE_SECONDS", 0.2)
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if listening:
            server.listen()
        with pytest.raises(Disconnected) as caught:
            Connection(parse(form.format(server.getsockname()[1]))).call("GetJob", 0.2 if listening else 60)
    assert isinstance(caught.value, TimedOut) == listening
