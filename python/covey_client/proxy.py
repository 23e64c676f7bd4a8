"""The proxy variables, by the same rules as Covey's own client, and tunnels through the proxy that they name."""

import base64
import http.client
import ipaddress
import os
import re
import socket
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from .errors import CoveyError, Disconnected, ProxyCredentialsError


@dataclass(frozen=True)
class Proxy:
    address: str
    """HOST:PORT."""
    variable: str
    authorization: str | None = field(default=None, repr=False)
    """The value of the Proxy-Authorization header."""

    def __str__(self) -> str:
        return f"the proxy http://{self.address} ({self.variable})"


def _read_variable(environment: Mapping[str, str], *names: str) -> tuple[str, str]:
    """The name and value of the first of these that is not empty, in lower case or else in upper case."""
    for name in names:
        for variable in (name, name.upper()):
            if value := environment.get(variable, "").strip():
                return variable, value
    return "", ""


def _parse_proxy(variable: str, value: str) -> Proxy:
    """No error quotes the value, which may hold a password."""
    malformed = CoveyError(
        f"{variable} is not a proxy's URL. "
        "Write http://HOST:PORT or http://USER:PASSWORD@HOST:PORT, and percent-encode the password."
    )
    try:
        url = urlsplit(value if "://" in value else f"http://{value}")
        port = url.port or 80
    except ValueError:
        raise malformed from None
    # An unescaped "/", "?" or "#" in a password ends the host early, and part of the password would pass for a port.
    if not url.hostname or "@" in url.path + url.query + url.fragment:
        raise malformed
    if url.scheme != "http":
        raise CoveyError(f"{variable} must name an http:// proxy. Change it, or list the host in NO_PROXY.")
    host = f"[{url.hostname}]" if ":" in url.hostname else url.hostname
    credentials = f"{unquote(url.username or '')}:{unquote(url.password or '')}"
    authorization = None if credentials == ":" else f"Basic {base64.b64encode(credentials.encode()).decode()}"
    return Proxy(f"{host}:{port}", variable, authorization)


def _parse_ip(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _matches_no_proxy_entry(entry: str, host: str, port: int) -> bool:
    if entry == "*":
        return True
    # A bare IPv6 address has colons but no port.
    found = re.fullmatch(r"\[(.+)\](?::(\d+))?", entry) or re.fullmatch(r"([^:]+):(\d+)", entry)
    pattern, only_port = found.groups() if found else (entry, None)
    if only_port and int(only_port) != port:
        return False
    if ip := _parse_ip(host):
        try:
            return ip in ipaddress.ip_network(pattern, strict=False)
        except ValueError:
            return False
    domain = re.sub(r"^\*?\.|\.$", "", pattern)
    return host == domain or host.endswith(f".{domain}")


def find_proxy(host: str, port: int, secure: bool, environment: Mapping[str, str] = os.environ) -> Proxy | None:
    """The proxy through which to reach a server, or None to connect directly, as always on loopback."""
    variable, value = _read_variable(environment, "https_proxy" if secure else "http_proxy", "all_proxy")
    host = host.strip("[]").removesuffix(".").lower()
    ip = _parse_ip(host)
    if not value or host in ("localhost", socket.gethostname().lower()) or (ip and ip.is_loopback):
        return None
    entries = re.findall(r"[^\s,]+", _read_variable(environment, "no_proxy")[1].lower())
    if any(_matches_no_proxy_entry(entry, host, port) for entry in entries):
        return None
    return _parse_proxy(variable, value)


def _status_error(proxy: Proxy, status: int, target: str) -> Disconnected:
    if status != 407:
        problem = "could not reach" if status >= 500 else "refused to connect to"
        return Disconnected(f"{proxy} {problem} {target} (status {status})")
    if proxy.authorization:
        return ProxyCredentialsError(f"{proxy} did not accept the user name and password (status 407)")
    return ProxyCredentialsError(f"{proxy} wants credentials (status 407). Write it as http://USER:PASSWORD@HOST:PORT")


def open_tunnel(proxy: Proxy, target: str, seconds: float) -> socket.socket:
    """Connects to `target`, a HOST:PORT, with HTTP's CONNECT. The proxy resolves its name."""
    host, _, port = proxy.address.rpartition(":")
    try:
        tunnel = socket.create_connection((host.strip("[]"), int(port)), seconds)
    except OSError:
        raise Disconnected(f"{proxy} cannot be reached") from None
    # http.client's own tunnel gives the proxy's status only within a message.
    authorization = f"Proxy-Authorization: {proxy.authorization}\r\n" if proxy.authorization else ""
    try:
        tunnel.sendall(f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{authorization}\r\n".encode())
        with http.client.HTTPResponse(tunnel, method="CONNECT") as response:
            response.begin()
    except (OSError, http.client.HTTPException):
        tunnel.close()
        raise Disconnected(f"{proxy} gave no working connection to {target}") from None
    if not 200 <= response.status < 300:
        tunnel.close()
        raise _status_error(proxy, response.status, target)
    return tunnel
