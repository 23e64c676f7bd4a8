"""Opens a gRPC channel to an invitation's server, after checking the server's certificate."""

import hashlib
import socket
import ssl

import grpc
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from .errors import CoveyError, Disconnected, TimedOut
from .identity import base64url
from .invitation import Invitation

_HANDSHAKE_SECONDS = 20
_OPTIONS: list[tuple[str, object]] = [
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
    ("grpc.service_config_disable_resolution", 1),
]


class UntrustedServer(CoveyError):
    """The peer's certificate is not the expected one. Nothing was sent to it."""


def fingerprint(certificate: x509.Certificate) -> str:
    key = certificate.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    return base64url(hashlib.sha256(key).digest())


def _fetch_certificate(invitation: Invitation) -> x509.Certificate:
    context = ssl.create_default_context()
    if invitation.trust != "ca":
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    host = invitation.host.strip("[]")
    try:
        with (
            socket.create_connection((host, invitation.port), _HANDSHAKE_SECONDS) as plain,
            context.wrap_socket(plain, server_hostname=host) as secure,
        ):
            return x509.load_der_x509_certificate(secure.getpeercert(binary_form=True) or b"")
    except ssl.SSLCertVerificationError as error:
        message = f"The certificate at {invitation.address} is not trusted: {error.verify_message}."
        raise UntrustedServer(message) from None
    except TimeoutError:
        raise TimedOut(f"{invitation.address} did not answer") from None
    except OSError:
        raise Disconnected(f"{invitation.address} cannot be reached") from None


def _certified_name(certificate: x509.Certificate) -> str:
    for extension in certificate.extensions:
        if isinstance(extension.value, x509.SubjectAlternativeName):
            names = [
                *extension.value.get_values_for_type(x509.DNSName),
                *extension.value.get_values_for_type(x509.IPAddress),
            ]
            if names:
                return str(names[0]).replace("*", "any")
    return str(certificate.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)[0].value)


def open_channel(invitation: Invitation) -> grpc.Channel:
    if invitation.trust == "plain":
        return grpc.insecure_channel(invitation.address, _OPTIONS)
    certificate = _fetch_certificate(invitation)
    if invitation.trust == "ca":
        authorities = "".join(
            map(ssl.DER_cert_to_PEM_cert, ssl.create_default_context().get_ca_certs(binary_form=True))
        )
        return grpc.secure_channel(
            invitation.address, grpc.ssl_channel_credentials(authorities.encode() or None), _OPTIONS
        )
    if fingerprint(certificate) != invitation.trust:
        raise UntrustedServer(
            f"The server at {invitation.address} is not the one expected: its certificate has another fingerprint."
        )
    if certificate.issuer != certificate.subject:
        raise CoveyError(
            'gRPC for Python cannot pin a certificate that an authority issued. Use "covey invite --no-pin".'
        )
    # gRPC cannot pin, so the certificate that was just checked becomes the channel's only authority.
    credentials = grpc.ssl_channel_credentials(certificate.public_bytes(Encoding.PEM))
    return grpc.secure_channel(
        invitation.address, credentials, [*_OPTIONS, ("grpc.ssl_target_name_override", _certified_name(certificate))]
    )
