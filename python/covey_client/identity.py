import base64
import hashlib
import json
import secrets
from dataclasses import dataclass, field
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from .errors import CoveyError
from .storage import write_atomically


def base64url(raw: bytes) -> str:
    return base64.urlsafe_b64encode(raw).rstrip(b"=").decode()


@dataclass(frozen=True)
class Identity:
    """A site's signing key, stored in the same format as by the TypeScript client."""

    seed: str = field(repr=False)

    @classmethod
    def load(cls, state: Path) -> "Identity":
        path = state / "identity.json"
        if not path.exists():
            write_atomically(path, json.dumps({"format": 1, "key": secrets.token_hex(32)}).encode())
        try:
            stored = json.loads(path.read_text())
            if stored["format"] == 1 and len(bytes.fromhex(stored["key"])) == 32:
                return cls(stored["key"])
        except (ValueError, KeyError, TypeError):
            pass
        raise CoveyError(f"{path} is damaged, or comes from a newer Covey. Restore it, or upgrade.")

    def derive(self, purpose: str) -> str:
        """A value that depends on the key and on `purpose`, and does not reveal the key."""
        return hashlib.sha256(f"{purpose} {self.seed}".encode()).hexdigest()

    def sign(self, audience: str, challenge: str) -> tuple[str, str]:
        """The public key, and its signature for signing in."""
        key = Ed25519PrivateKey.from_private_bytes(bytes.fromhex(self.seed))
        signature = key.sign(f"covey sign-in\n{audience}\n{challenge}".encode())
        return base64url(key.public_key().public_bytes_raw()), base64url(signature)
