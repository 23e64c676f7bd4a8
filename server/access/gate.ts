import { createHmac, randomBytes, timingSafeEqual } from 'node:crypto';
import type * as wire from '../../protos/messages.js';
import { secretHex } from '../../shared/digest.js';
import { signInText } from '../../shared/invitation.js';
import { digestOf } from '../../shared/node/hash.js';
import { loadSodium } from '../../shared/sodium.js';
import { Rejection } from '../rejection.js';
import type { SiteRecord } from '../storage/storage.js';
import { watchTokenOf } from './admin-file.js';
import type { AuditLog } from './audit.js';
import { type Directory, revoked } from './directory.js';
import { type Rate, RateLimit } from './rate.js';

/** What a transport knows of who is calling. */
export interface Credentials {
  readonly bearer?: string;
  /** The remote address. */
  readonly from: string;
  /** Any page that the operator's browser opens can reach a port on loopback, so such a call always needs an invitation. */
  readonly fromWeb?: boolean;
}

export interface Caller {
  /** What names are bound to: an enrolled site, whatever its key, or else the digest of a local client's key. */
  readonly owner: string;
  readonly site?: SiteRecord;
}

export interface GateOptions {
  /** A simulation has none. */
  readonly access?: { readonly directory: Directory; readonly audit: AuditLog; readonly adminToken: string };
  /** Whether a client needs no invitation, and may make up a key. */
  readonly open: boolean;
  /** The one key that will do, for a simulation that other machines can reach. */
  readonly onlyKey?: string;
  readonly callRate?: Rate;
}

export const ownerNamed = (site: string) => `site ${site}`;

export const bearerIn = (header: string | null | undefined) => /^Bearer (.+)$/.exec(header ?? '')?.[1];

export const CALL_RATE: Rate = { perSecond: 1000, burst: 2000 };
const LIFETIMES_MS = { challenge: 600_000, ticket: 86_400_000 };
const MIN_KEY_LENGTH = 32;

const same = (a: string, b: string) => timingSafeEqual(Buffer.from(digestOf(a)), Buffer.from(digestOf(b)));

/**
 * Decides who a caller is. Challenges and tickets are stamped with a key that lasts as long as the process, so none is
 * stored.
 */
export class Gate {
  readonly #key = randomBytes(32);
  readonly #calls: RateLimit;

  constructor(private readonly options: GateOptions) {
    this.#calls = new RateLimit(options.callRate ?? CALL_RATE);
  }

  challenge({ from }: Credentials): string {
    this.count(from);
    return this.#stamp('challenge', secretHex(16));
  }

  async signIn(
    { challenge, signature, ...applicant }: wire.SignInRequest,
    { from }: Credentials,
  ): Promise<wire.SignInResponse> {
    this.count(from);
    if (!this.#read('challenge', challenge)) throw new Rejection('ABORTED', 'The challenge has expired.');
    const { access } = this.options;
    try {
      if (!access)
        throw new Rejection('PERMISSION_DENIED', 'This server belongs to a simulation, which takes no other clients.');
      if (!(await isSigned(signInText(applicant.audience, challenge), signature, applicant.publicKey)))
        throw new Rejection('UNAUTHENTICATED', 'The signature is not that of the key.');
      const { name, group = '', publicKey } = await access.directory.admit(applicant, from);
      return { name, group, ticket: this.#stamp('ticket', publicKey) };
    } catch (error) {
      throw error instanceof Rejection ? this.#logged(error, from) : error;
    }
  }

  /** Revocation is looked up on every call. */
  caller({ bearer = '', from, fromWeb }: Credentials): Caller {
    const { access } = this.options;
    const open = this.options.open && !fromWeb;
    const site = access?.directory.siteOf(this.#read('ticket', bearer) ?? '');
    // A simulation's workers and a relay each speak for many clients.
    if (access && !site?.relay) this.count(site?.publicKey ?? (open ? digestOf(bearer) : from));
    if (site?.revoked) throw this.#logged(revoked(), from, site.name);
    if (site) return { owner: ownerNamed(site.name), site };
    if (bearer.startsWith('ticket.')) throw new Rejection('ABORTED', 'The ticket has expired.');
    if (!open || (this.options.onlyKey && !same(bearer, this.options.onlyKey)))
      throw this.#logged(
        new Rejection(
          'UNAUTHENTICATED',
          'This server takes invited sites only. Its operator makes an invitation with "covey invite".',
        ),
        from,
      );
    if (bearer.length < MIN_KEY_LENGTH)
      throw new Rejection(
        'UNAUTHENTICATED',
        `Send a key of at least ${MIN_KEY_LENGTH} characters as "authorization: Bearer <key>".`,
      );
    return { owner: digestOf(bearer) };
  }

  /** To `watch`, the token that only shows will do as well. */
  checkAdmin({ bearer = '', from }: Credentials, purpose: 'change' | 'watch' = 'change'): void {
    const token = this.options.access?.adminToken;
    if (token && (same(bearer, token) || (purpose === 'watch' && same(bearer, watchTokenOf(token))))) return;
    this.count(from);
    throw this.#logged(new Rejection('UNAUTHENTICATED', "That is not this server's admin credential."), from);
  }

  /** Throws if the caller is past its rate. */
  count(caller: string): void {
    if (!this.#calls.take(caller))
      throw new Rejection('RESOURCE_EXHAUSTED', `The limit is ${this.#calls.rate.perSecond} calls a second.`);
  }

  #logged(refusal: Rejection, from: string, site?: string): Rejection {
    this.options.access?.audit.record('refused', { reason: refusal.message, site, from });
    return refusal;
  }

  #stamp(
    kind: keyof typeof LIFETIMES_MS,
    subject: string,
    untilMs = Math.ceil(performance.now()) + LIFETIMES_MS[kind],
  ): string {
    const text = `${kind}.${subject}.${untilMs}`;
    return `${text}.${createHmac('sha256', this.#key).update(text).digest('base64url')}`;
  }

  /** The subject of something that this process stamped, unless it has expired. */
  #read(kind: keyof typeof LIFETIMES_MS, stamped: string): string | undefined {
    const [claimed, subject, until] = stamped.split('.');
    const valid =
      claimed === kind && Number(until) > performance.now() && same(stamped, this.#stamp(kind, subject, Number(until)));
    return valid ? subject : undefined;
  }
}

async function isSigned(text: string, signature: string, publicKey: string): Promise<boolean> {
  const sodium = await loadSodium();
  try {
    const key = sodium.from_base64(publicKey);
    // A key has one spelling, or a revoked one could come back under another.
    return (
      sodium.to_base64(key) === publicKey &&
      sodium.crypto_sign_verify_detached(sodium.from_base64(signature), text, key)
    );
  } catch {
    return false;
  }
}
