import { type Address, formatAddress, isLoopback, tryParseAddress } from '../shared/address.js';
import { inputError } from '../shared/errors.js';

/** Where a server is, and how to know that it is the one. */
export interface ServerEndpoint {
  readonly address: Address;
  /** The addresses of its standbys, which are tried in turn. */
  readonly standbys?: readonly Address[];
  /**
   * The SHA-256 of the public key in its certificate, in base64url. Or `ca`, for a certificate that the system's
   * authorities vouch for. Or `plain`, for no TLS.
   */
  readonly trust: string;
}

/** What a site needs to join. Without a token, it is a bare address on this machine. */
export interface Invitation extends ServerEndpoint {
  readonly token?: string;
}

export type IssuedInvitation = Invitation & { readonly token: string };

export const TRUST_PATTERN = /^([\w-]{43}|ca|plain)$/;
export const TOKEN_BYTES = 24;
const TOKEN_PATTERN = new RegExp(`^[0-9a-f]{${2 * TOKEN_BYTES}}$`);
/** The server's refusal of a revoked key. The join page knows it from other refusals by this text. */
export const REVOKED_MESSAGE = "This site's credential has been revoked.";
const SCHEME = 'covey://';

/** An invitation is one word, which a shell needs no quotes for unless it has an IPv6 address. */
export const formatInvitation = ({ address, standbys = [], trust, token }: IssuedInvitation) =>
  `${SCHEME}${[address, ...standbys].map(formatAddress).join()}/${trust}/${token}`;

/** The same, as a link to the server's join page. The token is in the fragment, which a browser does not send. */
export const formatJoinLink = ({ address, trust, token }: IssuedInvitation) =>
  `${trust === 'ca' ? 'https' : 'http'}://${formatAddress(address)}/join#${token}`;

/** Returns any other text as it is. A browser leaves the default port out of a link. */
function joinLinkToInvitation(link: string): string {
  const [, secure, host, port, token] = /^http(s?):\/\/([^/]+?)(:\d+)?\/join(?:\?[^#]*)?(?:#(.*))?$/.exec(link) ?? [];
  if (!host) return link;
  const defaultPort = secure ? ':443' : ':80';
  const trust = secure ? 'ca' : 'plain';
  return `${SCHEME}${host}${port ?? defaultPort}/${trust}/${token ?? ''}`;
}

/** Parses addresses separated by commas. Returns nothing if any part is not an address. */
export function tryParseAddresses(text: string): Pick<ServerEndpoint, 'address' | 'standbys'> | undefined {
  const parts = text.split(',');
  const [address, ...standbys] = parts.flatMap((part) => tryParseAddress(part) ?? []);
  return address && standbys.length === parts.length - 1
    ? { address, ...(standbys.length > 0 && { standbys }) }
    : undefined;
}

/** No error quotes the text, which may be most of a secret. */
export function parseInvitation(text: string): Invitation {
  const normalized = joinLinkToInvitation(text.trim());
  const bareAddresses = tryParseAddresses(normalized);
  const remoteAddress =
    bareAddresses && [bareAddresses.address, ...(bareAddresses.standbys ?? [])].find(({ host }) => !isLoopback(host));
  if (bareAddresses && !remoteAddress) return { ...bareAddresses, trust: 'plain' };
  if (remoteAddress)
    throw inputError(
      `${formatAddress(remoteAddress)} is not on this machine, so joining takes an invitation. The server's operator makes one with "covey invite".`,
    );
  if (!normalized.startsWith(SCHEME))
    throw inputError(
      `That is neither an invitation, which starts with ${SCHEME}, nor a loopback address such as 127.0.0.1:7433.`,
    );
  const [addressList, trust = '', token = '', ...rest] = normalized.slice(SCHEME.length).split('/');
  const addresses = tryParseAddresses(addressList);
  if (!addresses || !TRUST_PATTERN.test(trust) || !TOKEN_PATTERN.test(token) || rest.length > 0)
    throw inputError('The invitation is damaged or cut short. Copy it again, as one word.');
  return { ...addresses, trust, token };
}

/** What a site's signature is bound to, so that one server cannot pass it on to another. */
export const signInAudience = ({ address, trust }: ServerEndpoint) =>
  ['ca', 'plain'].includes(trust) ? formatAddress(address) : trust;

export const signInText = (audience: string, challenge: string) => `covey sign-in\n${audience}\n${challenge}`;
