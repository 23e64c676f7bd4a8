import { audienceOf, type Invitation, signInText } from '../shared/invitation.js';
import { loadSodium } from '../shared/sodium.js';
import { PROTOCOL_VERSION } from '../shared/wire.js';
import type { Transport } from './transport.js';

/** How the server knows a site. */
export interface Enrolment {
  readonly name: string;
  readonly group?: string;
}

/**
 * Proves that this site holds its key, and has the transport carry the ticket from then on. `seed` is the 32 secret
 * bytes of the key, in hex. The token counts only the first time, so the same invitation serves after every restart.
 */
export async function signIn(
  transport: Transport,
  invitation: Invitation,
  seed: string,
  name: string,
): Promise<Enrolment> {
  const sodium = await loadSodium();
  const { publicKey, privateKey } = sodium.crypto_sign_seed_keypair(sodium.from_hex(seed));
  const audience = audienceOf(invitation);
  const { challenge } = await transport.challenge({ protocolVersion: PROTOCOL_VERSION });
  const answer = await transport.signIn({
    challenge,
    audience,
    publicKey: sodium.to_base64(publicKey),
    signature: sodium.to_base64(sodium.crypto_sign_detached(signInText(audience, challenge), privateKey)),
    token: invitation.token ?? '',
    name,
  });
  transport.authorise(answer.ticket);
  return { name: answer.name, group: answer.group || undefined };
}
