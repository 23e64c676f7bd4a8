import re
from dataclasses import dataclass, field, replace

from .errors import CoveyError

_HOST = r"(\[[0-9a-fA-F:.]+\]|[\w.-]{1,253})"
_TOKEN = r"([0-9a-f]{48})"
_ADDRESS = re.compile(rf"{_HOST}:(\d{{1,5}})", re.ASCII)
_COVEY_URL = re.compile(rf"covey://([^/]+)/([\w-]{{43}}|ca|plain)/{_TOKEN}", re.ASCII)
_LINK = re.compile(rf"http(s?)://{_HOST}(?::(\d{{1,5}}))?/join#{_TOKEN}", re.ASCII)
_LOOPBACK = re.compile(r"(localhost|127(?:\.\d{1,3}){3}|\[::1\]):(\d{1,5})", re.ASCII)


@dataclass(frozen=True)
class Invitation:
    host: str
    port: int
    trust: str
    """The fingerprint of the server's key, or `ca`, or `plain`."""
    token: str | None = field(default=None, repr=False)
    addresses: tuple[tuple[str, int], ...] = ()
    """Every address of the server, if it has standbys."""

    def with_next_address(self) -> "Invitation":
        """This invitation, pointing at the server's next address."""
        ring = self.addresses or ((self.host, self.port),)
        host, port = ring[(ring.index((self.host, self.port)) + 1) % len(ring)]
        return replace(self, host=host, port=port)

    @property
    def address(self) -> str:
        return f"{self.host}:{self.port}"

    @property
    def audience(self) -> str:
        """What a signature is bound to, so that one server cannot pass it on to another."""
        host, port = self.addresses[0] if self.addresses else (self.host, self.port)
        return f"{host}:{port}" if self.trust in ("ca", "plain") else self.trust


def _parse_addresses(listed: str, form: re.Pattern[str], trust: str, token: str | None = None) -> Invitation | None:
    """Returns None unless every comma-separated address matches `form`."""
    parts = [form.fullmatch(part) for part in listed.split(",")]
    addresses = tuple(dict.fromkeys((part[1], int(part[2])) for part in parts if part))
    return Invitation(*addresses[0], trust, token, addresses if len(addresses) > 1 else ()) if all(parts) else None


def parse(text: str) -> Invitation:
    """Parses an invitation, a join link or a loopback address. No error quotes the text, which may be secret."""
    word = text.strip()
    if (found := _COVEY_URL.fullmatch(word)) and (issued := _parse_addresses(found[1], _ADDRESS, found[2], found[3])):
        return issued
    if found := _LINK.fullmatch(word):
        return Invitation(found[2], int(found[3] or (443 if found[1] else 80)), "ca" if found[1] else "plain", found[4])
    if local := _parse_addresses(word, _LOOPBACK, "plain"):
        return local
    raise CoveyError('That is neither a whole invitation, as "covey invite" prints one, nor a loopback address.')
