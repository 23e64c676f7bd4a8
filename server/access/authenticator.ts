import { createHmac, randomBytes, timingSafeEqual } from 'node:crypto';
import { signInText } from '../../federation/invitation.js';
import type { InvitationState } from '../../federation/invitation-preview.js';
import type * as wire from '../../protos/messages.js';
import { secureRandomHex } from '../../shared/digest.js';
import { sha256Sync } from '../../shared/node/hash.js';
import { loadSodium } from '../../shared/sodium.js';
import type { SiteRecord } from '../storage/store-interfaces.js';
import { StatusError } from '../transport/status-error.js';
import { deriveMonitoringToken } from './admin-file.js';
import type { AuditLog } from './audit-log.js';
import { type Rate, RateLimiter } from './rate-limiter.js';
import { revokedError, type SiteRegistry } from './site-registry.js';

/** What a transport knows of who is calling. */
export interface CallCredentials {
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

export interface AuthenticatorOptions {
  /** A simulation has none. */
  readonly access?: { readonly siteRegistry: SiteRegistry; readonly audit: AuditLog; readonly adminToken: string };
  /** Whether a client needs no invitation, and may make up a key. */
  readonly open: boolean;
  /** The only key that is accepted, for a simulation that other machines can reach. */
  readonly onlyKey?: string;
  readonly callRate?: Rate;
}

export const siteOwnerId = (site: string) => `site ${site}`;

export const parseBearer = (header: string | null | undefined) => /^Bearer (.+)$/.exec(header ?? '')?.[1];

export const CALL_RATE: Rate = { perSecond: 1000, burst: 2000 };
const LIFETIMES_MS = { challenge: 600_000, ticket: 86_400_000 };
const MIN_KEY_LENGTH = 32;

const constantTimeEqual = (a: string, b: string) =>
  timingSafeEqual(Buffer.from(sha256Sync(a)), Buffer.from(sha256Sync(b)));

/**
 * Decides who a caller is. Challenges and tickets are signed with a key that lasts as long as the process, so none is
 * stored.
 */
export class Authenticator {
  readonly #hmacKey = randomBytes(32);
  readonly #rateLimiter: RateLimiter;

  constructor(private readonly options: AuthenticatorOptions) {
    this.#rateLimiter = new RateLimiter(options.callRate ?? CALL_RATE);
  }

  issueChallenge({ from }: CallCredentials): string {
    this.checkRate(from);
    return this.#signToken('challenge', secureRandomHex(16));
  }

  async signIn(
    { challenge, signature, ...enrolment }: wire.SignInRequest,
    { from }: CallCredentials,
  ): Promise<wire.SignInResponse> {
    this.checkRate(from);
    if (!this.#verifyToken('challenge', challenge)) throw new StatusError('ABORTED', 'The challenge has expired.');
    const { access } = this.options;
    try {
      if (!access)
        throw new StatusError(
          'PERMISSION_DENIED',
          'This server belongs to a simulation, which takes no other clients.',
        );
      if (!(await verifySignature(signInText(enrolment.audience, challenge), signature, enrolment.publicKey)))
        throw new StatusError('UNAUTHENTICATED', 'The signature is not that of the key.');
      const { name, group = '', publicKey } = await access.siteRegistry.enrol(enrolment, from);
      return { name, group, ticket: this.#signToken('ticket', publicKey) };
    } catch (error) {
      throw error instanceof StatusError ? this.#auditRefusal(error, from) : error;
    }
  }

  /** Revocation is looked up on every call. */
  authenticate({ bearer = '', from, fromWeb }: CallCredentials): Caller {
    const { access, onlyKey } = this.options;
    const open = this.options.open && !fromWeb;
    const site = access?.siteRegistry.findByKey(this.#verifyToken('ticket', bearer) ?? '');
    // A simulation's workers and a relay each speak for many clients, so their calls are not limited.
    if (access && !site?.relay) this.checkRate(site?.publicKey ?? (open ? sha256Sync(bearer) : from));
    if (site?.revoked) throw this.#auditRefusal(revokedError(), from, site.name);
    if (site) return { owner: siteOwnerId(site.name), site };
    if (bearer.startsWith('ticket.')) throw new StatusError('ABORTED', 'The ticket has expired.');
    if (!open || (onlyKey && !constantTimeEqual(bearer, onlyKey)))
      throw this.#auditRefusal(
        new StatusError(
          'UNAUTHENTICATED',
          'This server takes invited sites only. Its operator makes an invitation with "covey invite".',
        ),
        from,
      );
    if (bearer.length < MIN_KEY_LENGTH)
      throw new StatusError(
        'UNAUTHENTICATED',
        `Send a key of at least ${MIN_KEY_LENGTH} characters as "authorization: Bearer <key>".`,
      );
    return { owner: sha256Sync(bearer) };
  }

  /** The bearer is an invitation's token, or the ticket of a site, whose invitation counts as open for as long as it is enrolled. */
  checkInvitation(credentials: CallCredentials): { state: InvitationState; group?: string } {
    const { bearer = '', from } = credentials;
    if (bearer.startsWith('ticket.')) return { state: 'open', group: this.authenticate(credentials).site?.group };
    this.checkRate(from);
    return this.options.access?.siteRegistry.checkToken(bearer) ?? { state: 'unknown' };
  }

  /** Whether a bearer token is good for any call. It counts against no rate, and records nothing. */
  isValidCredential(bearer: string): boolean {
    const { access, open, onlyKey } = this.options;
    if (bearer.startsWith('ticket.')) {
      const site = access?.siteRegistry.findByKey(this.#verifyToken('ticket', bearer) ?? '');
      return site !== undefined && !site.revoked;
    }
    if (open) return onlyKey ? constantTimeEqual(bearer, onlyKey) : bearer.length >= MIN_KEY_LENGTH;
    return this.#isAdminToken(bearer, 'watch');
  }

  /** Throws unless the caller has the admin token. To `watch`, the read-only monitoring token will do too. */
  checkAdmin({ bearer = '', from }: CallCredentials, purpose: 'change' | 'watch' = 'change'): void {
    if (this.#isAdminToken(bearer, purpose)) return;
    this.checkRate(from);
    throw this.#auditRefusal(new StatusError('UNAUTHENTICATED', "That is not this server's admin credential."), from);
  }

  /** Throws if the caller is past its rate. */
  checkRate(caller: string): void {
    if (!this.#rateLimiter.tryAcquire(caller))
      throw new StatusError('RESOURCE_EXHAUSTED', `The limit is ${this.#rateLimiter.rate.perSecond} calls a second.`);
  }

  #isAdminToken(bearer: string, purpose: 'change' | 'watch'): boolean {
    const token = this.options.access?.adminToken;
    if (!token) return false;
    if (constantTimeEqual(bearer, token)) return true;
    return purpose === 'watch' && constantTimeEqual(bearer, deriveMonitoringToken(token));
  }

  #auditRefusal(refusal: StatusError, from: string, site?: string): StatusError {
    this.options.access?.audit.record('refused', { reason: refusal.message, site, from });
    return refusal;
  }

  #signToken(
    kind: keyof typeof LIFETIMES_MS,
    subject: string,
    untilMs = Math.ceil(performance.now()) + LIFETIMES_MS[kind],
  ): string {
    const text = `${kind}.${subject}.${untilMs}`;
    return `${text}.${createHmac('sha256', this.#hmacKey).update(text).digest('base64url')}`;
  }

  /** Returns the subject of a token that this process signed, unless it has expired. */
  #verifyToken(kind: keyof typeof LIFETIMES_MS, token: string): string | undefined {
    const [claimedKind, subject, until] = token.split('.');
    const valid =
      claimedKind === kind &&
      Number(until) > performance.now() &&
      constantTimeEqual(token, this.#signToken(kind, subject, Number(until)));
    return valid ? subject : undefined;
  }
}

async function verifySignature(text: string, signature: string, publicKey: string): Promise<boolean> {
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
