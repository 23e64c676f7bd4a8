import { type Address, isLoopback, showAddress, tryAddress } from './address.js';
import { inputError } from './errors.js';

/** Where a server is, and how to know that it is the one. */
export interface Endpoint {
  readonly address: Address;
  /** Where else it may be. They are tried in turn. */
  readonly standbys?: readonly Address[];
  /**
   * The SHA-256 of the public key in its certificate, in base64url. Or `ca`, for a certificate that the system's
   * authorities vouch for. Or `plain`, for no TLS.
   */
  readonly trust: string;
}

/** With no token, it is a bare address on this machine. */
export interface Invitation extends Endpoint {
  readonly token?: string;
}

export type Issued = Invitation & { readonly token: string };

export const TRUST = /^([\w-]{43}|ca|plain)$/;
export const TOKEN_BYTES = 24;
const TOKEN = new RegExp(`^[0-9a-f]{${2 * TOKEN_BYTES}}$`);
const SCHEME = 'covey://';

/** One word, in which nothing but an IPv6 address means anything to a shell. */
export const showInvitation = ({ address, standbys = [], trust, token }: Issued) =>
  `${SCHEME}${[address, ...standbys].map(showAddress).join()}/${trust}/${token}`;

/** The same, as a link to the server's join page. The token is in the fragment, which a browser does not send. */
export const showLink = ({ address, trust, token }: Issued) =>
  `${trust === 'ca' ? 'https' : 'http'}://${showAddress(address)}/join#${token}`;

/** A browser leaves the usual port out. */
function unlinked(word: string): string {
  const [, secure, host, port, token] = /^http(s?):\/\/([^/]+?)(:\d+)?\/join(?:\?[^#]*)?(?:#(.*))?$/.exec(word) ?? [];
  return host ? `${SCHEME}${host}${port ?? (secure ? ':443' : ':80')}/${secure ? 'ca' : 'plain'}/${token ?? ''}` : word;
}

/** Nothing, unless each part between commas is an address. */
export function tryAddresses(text: string): Pick<Endpoint, 'address' | 'standbys'> | undefined {
  const parts = text.split(',');
  const [address, ...standbys] = parts.flatMap((part) => tryAddress(part) ?? []);
  return address && standbys.length === parts.length - 1
    ? { address, ...(standbys.length > 0 && { standbys }) }
    : undefined;
}

/** No error quotes the text, which may be most of a secret. */
export function parseInvitation(text: string): Invitation {
  const word = unlinked(text.trim());
  const bare = tryAddresses(word);
  const far = bare && [bare.address, ...(bare.standbys ?? [])].find(({ host }) => !isLoopback(host));
  if (bare && !far) return { ...bare, trust: 'plain' };
  if (far)
    throw inputError(
      `${showAddress(far)} is not on this machine, so joining takes an invitation. The server's operator makes one with "covey invite".`,
    );
  if (!word.startsWith(SCHEME))
    throw inputError(
      `That is neither an invitation, which starts with ${SCHEME}, nor a loopback address such as 127.0.0.1:7433.`,
    );
  const [where, trust = '', token = '', ...rest] = word.slice(SCHEME.length).split('/');
  const addresses = tryAddresses(where);
  if (!addresses || !TRUST.test(trust) || !TOKEN.test(token) || rest.length > 0)
    throw inputError('The invitation is damaged or cut short. Copy it again, as one word.');
  return { ...addresses, trust, token };
}

/** What a site's signature is bound to, so that one server cannot pass it on to another. */
export const audienceOf = ({ address, trust }: Endpoint) =>
  ['ca', 'plain'].includes(trust) ? showAddress(address) : trust;

export const signInText = (audience: string, challenge: string) => `covey sign-in\n${audience}\n${challenge}`;
