import type { Socket } from 'node:net';
import * as grpc from '@grpc/grpc-js';
import { formatAddress } from '../../shared/address.js';
import { describeProxy, findProxy, type HttpProxy, ProxyError } from '../../shared/node/proxy.js';
import { getProxyAddress, openTunnel } from '../../shared/node/proxy-tunnel.js';
import type { ServerEndpoint } from '../invitation.js';
import { connectPinned, UntrustedCertificateError } from './tls.js';

/**
 * Hands gRPC's TCP connections to `prepare` before HTTP/2 starts on them. gRPC's own credentials cannot pin: Node calls
 * their check only for a certificate that an authority has already vouched for. Its own proxy support hides why a
 * tunnel failed.
 */
class SocketCredentials extends grpc.ChannelCredentials {
  constructor(
    private readonly secure: boolean,
    private readonly prepare: (socket: Socket) => Promise<Socket>,
  ) {
    super();
  }

  _isSecure = () => this.secure;

  _equals = (other: grpc.ChannelCredentials): boolean => other === this;

  _createSecureConnector(): grpc.experimental.SecureConnector {
    return {
      connect: async (socket) => ({ socket: await this.prepare(socket), secure: this.secure }),
      waitForReady: async () => {},
      getCallCredentials: () => grpc.CallCredentials.createEmpty(),
      destroy() {},
    };
  }
}

/** The proxy that the environment names for a server. */
export function findServerProxy({ address, trust }: ServerEndpoint): HttpProxy | undefined {
  const url = `${trust === 'plain' ? 'http' : 'https'}://${formatAddress(address)}`;
  return URL.canParse(url) ? findProxy(new URL(url)) : undefined;
}

/** A gRPC channel to a server, directly or through a proxy. It shares no connection with another. */
export class ServerChannel {
  readonly client: grpc.Client;
  /** Why the channel cannot connect, where that is known. gRPC itself reports only UNAVAILABLE. */
  failure: UntrustedCertificateError | ProxyError | undefined;

  constructor(
    private readonly endpoint: ServerEndpoint,
    options: grpc.ChannelOptions,
    private readonly proxy: HttpProxy | undefined,
  ) {
    const { address, trust } = endpoint;
    // gRPC makes the TCP connection itself, so this holds until it has made one.
    this.failure = proxy && new ProxyError(proxy, 'cannot be reached');
    const credentials = new SocketCredentials(trust !== 'plain', (socket) => this.#prepare(socket));
    this.client = new grpc.Client(`dns:${formatAddress(proxy ? getProxyAddress(proxy) : address)}`, credentials, {
      'grpc.default_authority': formatAddress(address),
      'grpc.use_local_subchannel_pool': 1,
      'grpc.enable_http_proxy': 0,
      'grpc.enable_retries': 0,
      'grpc.service_config_disable_resolution': 1,
      ...options,
    });
  }

  async #prepare(socket: Socket): Promise<Socket> {
    const { endpoint, proxy } = this;
    this.failure = undefined;
    try {
      const toServer = proxy ? await openTunnel(socket, proxy, endpoint.address) : socket;
      return endpoint.trust === 'plain' ? toServer : await connectPinned(toServer, endpoint);
    } catch (error) {
      if (error instanceof UntrustedCertificateError && proxy)
        error.message += ` If ${describeProxy(proxy)} inspects TLS, it must exempt this server.`;
      if (error instanceof UntrustedCertificateError || error instanceof ProxyError) this.failure = error;
      throw error;
    }
  }
}
