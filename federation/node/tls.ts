import { createHash, type X509Certificate } from 'node:crypto';
import { isIP, type Socket } from 'node:net';
import { connect } from 'node:tls';
import * as grpc from '@grpc/grpc-js';
import { formatAddress, toSocketHost } from '../../shared/address.js';
import type { ServerEndpoint } from '../invitation.js';

/** Hashes the public key alone, so that the fingerprint outlasts a renewal of the certificate. */
export const publicKeyFingerprint = ({ publicKey }: X509Certificate) =>
  createHash('sha256')
    .update(publicKey.export({ type: 'spki', format: 'der' }))
    .digest('base64url');

/**
 * gRPC's own credentials cannot pin: Node calls their check only for a certificate that an authority has already
 * vouched for.
 */
class PinningCredentials extends grpc.ChannelCredentials {
  constructor(
    private readonly endpoint: ServerEndpoint,
    private readonly onUntrusted: (reason: string) => void,
  ) {
    super();
  }

  _isSecure = () => true;

  _equals = (other: grpc.ChannelCredentials): boolean => other === this;

  _createSecureConnector(): grpc.experimental.SecureConnector {
    return {
      connect: (socket) => this.#connect(socket),
      waitForReady: async () => {},
      getCallCredentials: () => grpc.CallCredentials.createEmpty(),
      destroy() {},
    };
  }

  /** Nothing is sent before the check has passed. */
  #connect(socket: Socket): Promise<grpc.experimental.SecureConnectResult> {
    const { address, trust } = this.endpoint;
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
        if (isTrusted) return resolve({ socket: tlsSocket, secure: true });
        this.onUntrusted(
          trust === 'ca'
            ? `The certificate at ${formatAddress(address)} is not trusted (${tlsSocket.authorizationError}).`
            : `The server at ${formatAddress(address)} is not the one expected: its certificate has another fingerprint.`,
        );
        tlsSocket.destroy();
      });
    });
  }
}

/** Opens a channel that shares no connection with another, and uses no proxy. */
export function openChannel(
  endpoint: ServerEndpoint,
  options: grpc.ChannelOptions,
  onUntrusted: (reason: string) => void,
): grpc.Client {
  const { address, trust } = endpoint;
  const credentials =
    trust === 'plain' ? grpc.credentials.createInsecure() : new PinningCredentials(endpoint, onUntrusted);
  return new grpc.Client(`dns:${formatAddress(address)}`, credentials, {
    'grpc.use_local_subchannel_pool': 1,
    'grpc.enable_http_proxy': 0,
    'grpc.enable_retries': 0,
    'grpc.service_config_disable_resolution': 1,
    ...options,
  });
}
