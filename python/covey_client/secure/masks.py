"""The keys and masks of a secure sum. Keys and shares travel, and are stored, in base64url."""

import base64
import hashlib
import json

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from nacl.public import Box, PrivateKey, PublicKey

from ..identity import base64url

KEY_BYTES = 32


def from_base64url(text: str) -> bytes:
    return base64.urlsafe_b64decode(text + "==")


def hash_json(value: object, key: bytes = b"") -> bytes:
    return hashlib.blake2b(json.dumps(value, separators=(",", ":")).encode(), digest_size=KEY_BYTES, key=key).digest()


def derive_key(secret: bytes, *purpose: str) -> bytes:
    """A key for one purpose, so that no secret is ever used for two."""
    return hash_json(purpose, secret)


def derive_public_key(secret_key: str) -> str:
    return base64url(bytes(PrivateKey(from_base64url(secret_key)).public_key))


def compute_shared_secret(secret_key: str, public_key: str) -> bytes:
    """What two clients agree on. Raises `nacl.exceptions.CryptoError` for a key of low order."""
    return Box(PrivateKey(from_base64url(secret_key)), PublicKey(from_base64url(public_key))).shared_key()


def expand_mask(key: bytes, like: np.ndarray) -> np.ndarray:
    """The key stream of AES-256 in counter mode. Each key makes one mask, so the counter starts at 0."""
    cipher = Cipher(algorithms.AES256(key), modes.CTR(bytes(16))).encryptor()
    return np.frombuffer(cipher.update(bytes(like.nbytes)), like.dtype)
