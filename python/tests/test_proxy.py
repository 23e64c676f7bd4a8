import json
import socket
import threading
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from covey_client import CoveyError, Data, join
from covey_client.errors import Disconnected
from covey_client.proxy import Proxy, find_proxy, open_tunnel

RULES = json.loads((Path(__file__).parents[2] / "test" / "fixtures" / "proxy-rules.json").read_text())


@pytest.mark.parametrize("rule", RULES)
def test_variables_mean_what_they_do_in_typescript(rule):
    url = urlsplit(rule["url"])
    proxy = find_proxy(url.hostname, url.port, url.scheme == "https", rule["env"])
    assert (proxy and f"http://{proxy.address}") == rule["proxy"]


@pytest.mark.parametrize("value", ["http://ann:s3cret/x@p:1", "http://ann:123#s3cret@p:1", "socks5://ann:s3cret@p:1"])
def test_a_bad_value_is_refused_and_not_quoted(value):
    with pytest.raises(CoveyError, match=r"^HTTPS_PROXY ") as refusal:
        find_proxy("a.example", 7433, True, {"HTTPS_PROXY": value})
    assert "s3cret" not in str(refusal.value)


def start_stand_in_proxy(response: bytes) -> str:
    """Answers one request with `response`. Returns its address."""
    server = socket.create_server(("127.0.0.1", 0))

    def answer() -> None:
        with server, server.accept()[0] as client:
            client.recv(4096)
            client.sendall(response)

    threading.Thread(target=answer, daemon=True).start()
    return f"127.0.0.1:{server.getsockname()[1]}"


@pytest.mark.parametrize(
    ("response", "problem"),
    [
        (b"HTTP/1.1 407 No\r\n\r\n", "wants credentials"),
        (b"HTTP/1.1 403 No\r\n\r\n", "refused to connect to covey.test:7433"),
        (b"HTTP/1.1 502 No\r\n\r\n", "could not reach covey.test:7433"),
        (b"", "gave no working connection"),
    ],
)
def test_a_failure_names_the_proxy(response, problem):
    address = start_stand_in_proxy(response)
    with pytest.raises(Disconnected, match=rf"the proxy http://{address} \(HTTPS_PROXY\) {problem}"):
        open_tunnel(Proxy(address, "HTTPS_PROXY"), "covey.test:7433", 60)


def test_a_wrong_password_ends_the_first_join(monkeypatch, tmp_path):
    address = start_stand_in_proxy(b"HTTP/1.1 407 No\r\n\r\n")
    monkeypatch.setenv("https_proxy", f"http://ann:s3cret@{address}")
    monkeypatch.setenv("no_proxy", "other.test")
    with pytest.raises(CoveyError, match="did not accept the user name and password") as refusal:
        join(f"covey://covey.test:7433/ca/{'0' * 48}", data=Data({}), train=print, state=tmp_path)
    assert "s3cret" not in str(refusal.value)
