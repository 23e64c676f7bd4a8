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
from .proxy import Proxy, find_proxy, open_tunnel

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


def _connect(invitation: Invitation, proxy: Proxy | None) -> socket.socket:
    if proxy:
        return open_tunnel(proxy, invitation.address, _HANDSHAKE_SECONDS)
    return socket.create_connection((invitation.host.strip("[]"), invitation.port), _HANDSHAKE_SECONDS)


def _untrusted(message: str, proxy: Proxy | None) -> UntrustedServer:
    return UntrustedServer(f"{message} If {proxy} inspects TLS, it must exempt this server." if proxy else message)


def _fetch_certificate(invitation: Invitation, proxy: Proxy | None) -> x509.Certificate:
    context = ssl.create_default_context()
    if invitation.trust != "ca":
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    host = invitation.host.strip("[]")
    route = f", through {proxy}," if proxy else ""
    try:
        with (
            _connect(invitation, proxy) as plain,
            context.wrap_socket(plain, server_hostname=host) as secure,
        ):
            return x509.load_der_x509_certificate(secure.getpeercert(binary_form=True) or b"")
    except ssl.SSLCertVerificationError as error:
        message = f"The certificate at {invitation.address} is not trusted: {error.verify_message}."
        raise _untrusted(message, proxy) from None
    except TimeoutError:
        raise TimedOut(f"{invitation.address}{route} did not answer") from None
    except OSError:
        raise Disconnected(f"{invitation.address}{route} cannot be reached") from None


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


def _tunnel_options(invitation: Invitation, proxy: Proxy) -> list[tuple[str, object]]:
    """Has a channel to the proxy ask it for a tunnel. gRPC's `grpc.http_proxy` would apply its own NO_PROXY rules."""
    options: list[tuple[str, object]] = [("grpc.http_connect_server", invitation.address)]
    if proxy.authorization:
        options.append(("grpc.http_connect_headers", f"Proxy-Authorization:{proxy.authorization}"))
    return options


def open_channel(invitation: Invitation) -> grpc.Channel:
    proxy = find_proxy(invitation.host, invitation.port, invitation.trust != "plain")
    target = proxy.address if proxy else invitation.address
    options = [*_OPTIONS, *(_tunnel_options(invitation, proxy) if proxy else [])]
    if invitation.trust == "plain":
        if proxy:
            # gRPC would not say why a tunnel failed.
            _connect(invitation, proxy).close()
        return grpc.insecure_channel(target, [*options, ("grpc.default_authority", invitation.address)])
    certificate = _fetch_certificate(invitation, proxy)
    if invitation.trust == "ca":
        authorities = "".join(
            map(ssl.DER_cert_to_PEM_cert, ssl.create_default_context().get_ca_certs(binary_form=True))
        )
        if proxy:
            # The certificate must be for the server's name, and not for the channel's target.
            options.append(("grpc.ssl_target_name_override", invitation.address))
        return grpc.secure_channel(target, grpc.ssl_channel_credentials(authorities.encode() or None), options)
    if fingerprint(certificate) != invitation.trust:
        raise _untrusted(
            f"The server at {invitation.address} is not the one expected: its certificate has another fingerprint.",
            proxy,
        )
    if certificate.issuer != certificate.subject:
        raise CoveyError(
            'gRPC for Python cannot pin a certificate that an authority issued. Use "covey invite --no-pin".'
        )
    # gRPC cannot pin, so the certificate that was just checked becomes the channel's only authority.
    credentials = grpc.ssl_channel_credentials(certificate.public_bytes(Encoding.PEM))
    return grpc.secure_channel(
        target, credentials, [*options, ("grpc.ssl_target_name_override", _certified_name(certificate))]
    )
