import re
from dataclasses import dataclass, field

from .errors import CoveyError

_HOST = r"(\[[0-9a-fA-F:.]+\]|[\w.-]{1,253})"
_TOKEN = r"([0-9a-f]{48})"
_WORD = re.compile(rf"covey://{_HOST}:(\d{{1,5}})/([\w-]{{43}}|ca|plain)/{_TOKEN}", re.ASCII)
_LINK = re.compile(rf"http(s?)://{_HOST}(?::(\d{{1,5}}))?/join#{_TOKEN}", re.ASCII)
_LOOPBACK = re.compile(r"(localhost|127(?:\.\d{1,3}){3}|\[::1\]):(\d{1,5})", re.ASCII)


@dataclass(frozen=True)
class Invitation:
    host: str
    port: int
    trust: str
    """The fingerprint of the server's key, or `ca`, or `plain`."""
    token: str | None = field(default=None, repr=False)

    @property
    def address(self) -> str:
        return f"{self.host}:{self.port}"

    @property
    def audience(self) -> str:
        """What a signature is bound to, so that one server cannot pass it on to another."""
        return self.address if self.trust in ("ca", "plain") else self.trust


def parse(text: str) -> Invitation:
    """No error quotes the text, which may be most of a secret."""
    word = text.strip()
    if found := _WORD.fullmatch(word):
        return Invitation(found[1], int(found[2]), found[3], found[4])
    if found := _LINK.fullmatch(word):
        return Invitation(found[2], int(found[3] or (443 if found[1] else 80)), "ca" if found[1] else "plain", found[4])
    if found := _LOOPBACK.fullmatch(word):
        return Invitation(found[1], int(found[2]), "plain")
    raise CoveyError('That is neither a whole invitation, as "covey invite" prints one, nor a loopback address.')
