"""The client's states in SecAgg+. They are those of federation/secure/secagg-client.ts, and are stored alike."""

import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyshamir
from nacl.exceptions import CryptoError
from nacl.secret import SecretBox

from ..errors import Refused
from ..identity import base64url
from .masks import (
    KEY_BYTES,
    compute_shared_secret,
    derive_key,
    derive_public_key,
    expand_mask,
    from_base64url,
    hash_json,
)
from .parameters import choose_parameters

State = dict[str, Any]
"""Plain data, which must be stored before its answer is sent. Each stage adds to it."""

_SHARE_BYTES = KEY_BYTES + 1
_NO_KEYS_REASON = "this client has no keys for this attempt"
"""The server recognises these words."""
_NONCE = bytes(SecretBox.NONCE_SIZE)
"""Each direction of each pair has a key of its own, which seals one box and so needs no nonce."""


@dataclass(frozen=True)
class SecAggClient:
    name: str
    options: Mapping[str, float]
    """The job's `privacy.secureAggregation`."""
    read_held_vector: Callable[[str], np.ndarray]
    """A copy of the vector that the site kept back from an assignment."""

    def advance(self, state: State | None, message: dict[str, Any]) -> State:
        """The state after a message. One that was heard before leaves it as it is.

        Once shares have been revealed, that is the only message that is taken: a second sum, or another set of
        survivors, would give a client away.
        """
        heard = base64url(hash_json(message))
        if state and state["heard"] == heard:
            return state
        if state and state["stage"] == "unmask":
            raise Refused("this client has already helped to open this sum, and will do so for no other set of clients")

        stage = message["stage"]
        if not state or message["attempt"] != state["attempt"]:
            if stage != "keys":
                raise Refused(_NO_KEYS_REASON)
            keys = {name: base64url(secrets.token_bytes(KEY_BYTES)) for name in ("maskKey", "channelKey", "seed")}
            return {**message, "heard": heard, "secrets": keys}
        match state["stage"], stage:
            case "keys", "shares":
                added = self._split_secrets(state, message["cohort"], message["neighbours"])
            case "shares", "masked":
                added = self._decrypt_shares(state, message["boxes"])
            case "masked", "unmask":
                added = self._check_survivors(state, set(message["survivors"]))
            case _:
                raise Refused(f'"{stage}" cannot follow "{state["stage"]}"')
        return {**state, **added, "stage": stage, "heard": heard}

    def build_answer(self, state: State) -> dict[str, Any]:
        """The fields of the client's answer in a state. A repeat gives the same answer."""
        own = state["secrets"]
        match state["stage"]:
            case "keys":
                return {
                    "keys": {name: derive_public_key(own[name]) for name in ("maskKey", "channelKey")},
                    "commitment": base64url(derive_key(from_base64url(own["seed"]), "commitment")),
                }
            case "shares":
                return {"boxes": {holder: self._encrypt_shares(state, holder) for holder in state["neighbours"]}}
            case "masked":
                return {"masked": {"words": self._mask_vector(state).view("<i4")}}
            case _:
                return {"shares": {owner: _reveal_share(state, owner) for owner in state["holding"]}}

    def _split_secrets(self, state: State, cohort: int, neighbours: dict[str, Any]) -> State:
        plan = choose_parameters(cohort, self.options)
        if not plan or self.name in neighbours or len(neighbours) != plan.neighbours:
            raise Refused(f"these are not the neighbours that a cohort of {cohort} calls for")
        holders = [self.name, *neighbours]
        seed_shares, key_shares = (
            pyshamir.split(from_base64url(state["secrets"][name]), len(holders), plan.threshold)
            for name in ("seed", "maskKey")
        )
        dealt = {holder: base64url(bytes(seed_shares[i] + key_shares[i])) for i, holder in enumerate(holders)}
        return {"plan": plan._asdict(), "neighbours": neighbours, "dealt": dealt}

    def _encrypt_shares(self, state: State, holder: str) -> str:
        box = _create_box(state, holder, sender=self.name)
        return base64url(box.encrypt(from_base64url(state["dealt"][holder]), _NONCE).ciphertext)

    def _decrypt_shares(self, state: State, boxes: dict[str, str]) -> State:
        # With too few masks, the vector would show once its self mask is off.
        if len(boxes) + 1 < state["plan"]["threshold"]:
            raise Refused("too few neighbours are left to mask with")
        holding = {}
        for sender, box in boxes.items():
            try:
                holding[sender] = base64url(_create_box(state, sender, sender).decrypt(from_base64url(box), _NONCE))
            except (CryptoError, KeyError):
                raise Refused(f"the shares from {sender} do not open") from None
        return {"holding": {**holding, self.name: state["dealt"][self.name]}}

    def _mask_vector(self, state: State) -> np.ndarray:
        attempt = state["attempt"]
        vector = self.read_held_vector(state["held"])
        vector += expand_mask(derive_key(from_base64url(state["secrets"]["seed"]), "self mask", attempt), vector)
        for other in state["holding"].keys() - {self.name}:
            mask = expand_mask(derive_key(_agree_on_secret(state, other, "maskKey"), "pair mask", attempt), vector)
            # The other client takes the opposite sign, so the two masks cancel.
            if self.name < other:
                vector += mask
            else:
                vector -= mask
        return vector

    def _check_survivors(self, state: State, survivors: set[str]) -> State:
        neighbours = [owner for owner in state["holding"] if owner in survivors]
        if self.name not in survivors:
            raise Refused("this client is not among the survivors")
        if len(survivors) < state["plan"]["survivors"] or len(neighbours) < state["plan"]["threshold"]:
            raise Refused("too few clients have survived for their sum to be opened")
        return {"survivors": neighbours}


def _agree_on_secret(state: State, other: str, key: str) -> bytes:
    try:
        return compute_shared_secret(state["secrets"][key], state["neighbours"][other][key])
    except CryptoError:
        raise Refused(f"the public key of {other} is not a valid one") from None


def _create_box(state: State, other: str, sender: str) -> SecretBox:
    return SecretBox(derive_key(_agree_on_secret(state, other, "channelKey"), "box", state["attempt"], sender))


def _reveal_share(state: State, owner: str) -> str:
    """The share of a survivor's seed, or of a dropout's mask key. Both together would open that client's vector."""
    pair = from_base64url(state["holding"][owner])
    return base64url(pair[:_SHARE_BYTES] if owner in state["survivors"] else pair[_SHARE_BYTES:])
