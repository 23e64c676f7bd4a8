import { createHash, type X509Certificate } from 'node:crypto';
import { isIP, type Socket } from 'node:net';
import { connect, type TLSSocket } from 'node:tls';
import { formatAddress, toSocketHost } from '../../shared/address.js';
import type { ServerEndpoint } from '../invitation.js';

/** Hashes the public key alone, so that the fingerprint outlasts a renewal of the certificate. */
export const publicKeyFingerprint = ({ publicKey }: X509Certificate) =>
  createHash('sha256')
    .update(publicKey.export({ type: 'spki', format: 'der' }))
    .digest('base64url');

export class UntrustedCertificateError extends Error {}

/** Starts TLS on `socket`, and checks the certificate as the endpoint says. Nothing is sent before that has passed. */
export function connectPinned(socket: Socket, { address, trust }: ServerEndpoint): Promise<TLSSocket> {
  const host = address.host === 'localhost' ? address.host : toSocketHost(address);
  return new Promise((resolve, reject) => {
    const servername = isIP(host) ? undefined : host;
    const tlsSocket = connect({
      socket,
      host,
      servername,
      ALPNProtocols: ['h2'],
      minVersion: 'TLSv1.3',
      rejectUnauthorized: false,
    });
    tlsSocket.on('error', reject).on('close', () => reject(new Error('closed during the handshake')));
    tlsSocket.once('secureConnect', () => {
      const certificate = tlsSocket.getPeerX509Certificate();
      const isTrusted =
        trust === 'ca' ? tlsSocket.authorized : certificate && publicKeyFingerprint(certificate) === trust;
      if (isTrusted) return resolve(tlsSocket);
      reject(
        new UntrustedCertificateError(
          trust === 'ca'
            ? `The certificate at ${formatAddress(address)} is not trusted (${tlsSocket.authorizationError}).`
            : `The server at ${formatAddress(address)} is not the one expected: its certificate has another fingerprint.`,
        ),
      );
      tlsSocket.destroy();
    });
  });
}
