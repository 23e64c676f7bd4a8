"""The calls of FederationService, over one connection."""

import hashlib
from collections.abc import Iterator
from importlib.resources import files
from typing import Any

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from .channel import open_channel
from .errors import CoveyError, Disconnected, NotFound, TimedOut
from .identity import Identity
from .invitation import Invitation

PROTOCOL_VERSION = 1
_CHUNK_BYTES = 2**20
_INLINE_BYTES = 2**18
_CALL_TIMEOUT_SECONDS = 120

_pool = descriptor_pool.DescriptorPool()
for _file in descriptor_pb2.FileDescriptorSet.FromString(
    files("covey_client").joinpath("protocol.binpb").read_bytes()
).file:
    _pool.Add(_file)
_service = _pool.FindServiceByName("covey.v1.FederationService")

_FATAL_CODES = ("INVALID_ARGUMENT", "FAILED_PRECONDITION", "UNAUTHENTICATED", "PERMISSION_DENIED", "UNIMPLEMENTED")
_RETRYABLE_ERRORS = {"NOT_FOUND": NotFound, "DEADLINE_EXCEEDED": TimedOut}


def _to_client_error(error: grpc.RpcError) -> Exception:
    code, details = error.code().name, error.details() or ""
    return CoveyError(details) if code in _FATAL_CODES else _RETRYABLE_ERRORS.get(code, Disconnected)(details)


class Connection:
    def __init__(self, invitation: Invitation) -> None:
        self._invitation = invitation
        self._channel = open_channel(invitation)
        self._metadata: tuple[tuple[str, str], ...] = ()

    def close(self) -> None:
        self._channel.close()

    def _start(self, rpc: str, fields: dict[str, object], seconds: float | None) -> Any:
        method = _service.methods_by_name[rpc]
        request, response = map(message_factory.GetMessageClass, (method.input_type, method.output_type))
        kind = self._channel.unary_stream if method.server_streaming else self._channel.unary_unary
        try:
            stub = kind(f"/{_service.full_name}/{rpc}", request.SerializeToString, response.FromString)
            return stub(request(**fields), timeout=seconds, metadata=self._metadata)
        except grpc.RpcError as error:
            raise _to_client_error(error) from None
        except ValueError as error:
            raise Disconnected(str(error)) from None

    def call(self, rpc: str, seconds: float | None = _CALL_TIMEOUT_SECONDS, /, **fields: object) -> Any:
        return self._start(rpc, fields, seconds)

    def stream(self, rpc: str, /, **fields: object) -> Iterator[Any]:
        try:
            yield from self._start(rpc, fields, None)
        except grpc.RpcError as error:
            raise _to_client_error(error) from None

    def sign_in(self, identity: Identity, name: str) -> str:
        """Returns the name that the server knows the site by."""
        token, audience = self._invitation.token, self._invitation.audience
        bearer = identity.derive("local")
        if token:
            challenge = self.call("Challenge", protocol_version=PROTOCOL_VERSION).challenge
            key, signature = identity.sign(audience, challenge)
            answer = self.call(
                "SignIn",
                challenge=challenge,
                audience=audience,
                public_key=key,
                signature=signature,
                token=token,
                name=name,
            )
            bearer, name = answer.ticket, answer.name
        self._metadata = (("authorization", f"Bearer {bearer}"),)
        return name

    def fetch(self, payload: Any, received: bytearray) -> bytes:
        """Downloads a payload, resuming after the bytes that an earlier connection put into `received`."""
        if payload.content:
            return bytes(payload.content)
        for message in self.stream("Download", digest=payload.digest, offset=len(received)):
            received += message.chunk
        if hashlib.sha256(received).hexdigest() != payload.digest:
            received.clear()
            raise Disconnected("a download did not match its digest")
        return bytes(received)

    def refuse(self, assignment: Any, reason: str) -> None:
        """Tells the server that the site has no reply to an assignment."""
        self.call("Submit", client_id=assignment.client_id, assignment_id=assignment.id, failure=reason)

    def deliver(self, assignment: Any, reply: bytes, kept_state: bool = False) -> Any:
        """Uploads and submits a reply, with no timeout: if the connection dies, its heartbeat closes it."""
        ids = {"client_id": assignment.client_id, "assignment_id": assignment.id}
        payload = {"digest": hashlib.sha256(reply).hexdigest(), "size": len(reply)}
        if len(reply) <= _INLINE_BYTES:
            return self.call("Submit", None, **ids, kept_state=kept_state, reply={**payload, "content": reply})
        # The first chunk is empty. Its response says how many bytes the server has, and so where to resume.
        offset = 0
        length = 0
        while offset < len(reply):
            answer = self.call("Upload", None, **ids, **payload, offset=offset, chunk=reply[offset : offset + length])
            if answer.closed:
                break
            offset = answer.received
            length = _CHUNK_BYTES
        return self.call("Submit", None, **ids, kept_state=kept_state, reply=payload)
