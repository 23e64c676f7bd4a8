import { type Invitation, signInAudience, signInText } from '../../federation/invitation.js';
import { PROTOCOL_VERSION } from '../../federation/wire.js';
import { loadSodium } from '../../shared/sodium.js';
import type { Transport } from './transport.js';

/** How the server knows a site. */
export interface SiteIdentity {
  readonly name: string;
  readonly group?: string;
}

/**
 * Signs the server's challenge with the site's key, and has the transport send the resulting ticket with every later
 * call. `seed` is the key's 32 secret bytes, in hex. The server uses the invitation's token only at the first sign-in,
 * so the same invitation works after every restart.
 */
export async function signIn(
  transport: Transport,
  invitation: Invitation,
  seed: string,
  name: string,
): Promise<SiteIdentity> {
  const sodium = await loadSodium();
  const { publicKey, privateKey } = sodium.crypto_sign_seed_keypair(sodium.from_hex(seed));
  const audience = signInAudience(invitation);
  const { challenge } = await transport.challenge({ protocolVersion: PROTOCOL_VERSION });
  const response = await transport.signIn({
    challenge,
    audience,
    publicKey: sodium.to_base64(publicKey),
    signature: sodium.to_base64(sodium.crypto_sign_detached(signInText(audience, challenge), privateKey)),
    token: invitation.token ?? '',
    name,
  });
  transport.authorise(response.ticket);
  return { name: response.name, group: response.group || undefined };
}
