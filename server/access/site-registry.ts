import { REVOKED_MESSAGE, TOKEN_BYTES } from '../../federation/invitation.js';
import type { InvitationState } from '../../federation/invitation-preview.js';
import { CLIENT_ID, NAME_RULE } from '../../federation/wire.js';
import { Mutex } from '../../shared/async/mutex.js';
import { secureRandomHex } from '../../shared/digest.js';
import { sha256Sync } from '../../shared/node/hash.js';
import type { InvitationRecord, ServerStore, SiteRecord } from '../storage/store-interfaces.js';
import { StatusError } from '../transport/status-error.js';
import type { AuditLog } from './audit-log.js';

export type InvitationOptions = Pick<
  InvitationRecord,
  'name' | 'group' | 'relay' | 'audience' | 'usesLeft' | 'expiresMs'
>;

/** A site that has proved that it holds a key. */
export interface EnrolmentRequest extends Pick<SiteRecord, 'publicKey' | 'audience' | 'name'> {
  readonly token: string;
}

const INVITATION_REFUSALS = {
  unknown: 'This server issued no such invitation.',
  revoked: 'The invitation has been revoked.',
  used: 'The invitation has already been used.',
  expired: 'The invitation has expired.',
};

const invitationError = (state: keyof typeof INVITATION_REFUSALS) =>
  new StatusError('UNAUTHENTICATED', `${INVITATION_REFUSALS[state]} Ask the server's operator for a new one.`);
export const revokedError = () => new StatusError('UNAUTHENTICATED', REVOKED_MESSAGE);

function getInvitationState({ revoked, usesLeft, expiresMs }: InvitationRecord): InvitationState {
  if (revoked) return 'revoked';
  if (usesLeft === 0) return 'used';
  return expiresMs <= Date.now() ? 'expired' : 'open';
}

/**
 * The invitations that were issued and the sites that used them. It answers from memory, and stores each change before
 * it takes effect.
 */
export class SiteRegistry {
  readonly #mutex = new Mutex();
  /** By their tokens' digests. */
  readonly #invitations: Map<string, InvitationRecord>;
  /** By public key. A revoked key stays, so that it can never enrol again. */
  readonly #sites: Map<string, SiteRecord>;
  /** The latest site to have each name, which is compared without case as file systems do. */
  readonly #sitesByName = new Map<string, SiteRecord>();

  constructor(
    private readonly store: ServerStore,
    private readonly audit: AuditLog,
    stored: { invitations: readonly InvitationRecord[]; sites: readonly SiteRecord[] },
  ) {
    this.#invitations = new Map(stored.invitations.map((invitation) => [invitation.tokenDigest, invitation]));
    this.#sites = new Map();
    for (const site of stored.sites) this.#indexSite(site);
  }

  get sites(): SiteRecord[] {
    return [...this.#sitesByName.values()];
  }

  get openInvitations(): InvitationRecord[] {
    return [...this.#invitations.values()].filter((invitation) => getInvitationState(invitation) === 'open');
  }

  /** Whether a token could enrol a site now. It does not use the invitation up. */
  checkToken(token: string): { state: InvitationState; group?: string } {
    const invitation = this.#invitations.get(sha256Sync(token));
    return invitation ? { state: getInvitationState(invitation), group: invitation.group } : { state: 'unknown' };
  }

  findByKey(publicKey: string): SiteRecord | undefined {
    return this.#sites.get(publicKey);
  }

  findByName(name: string): SiteRecord | undefined {
    return this.#sitesByName.get(name.toLowerCase());
  }

  /** The token is returned once, and only its digest is kept. */
  async invite(options: InvitationOptions): Promise<InvitationRecord & { token: string }> {
    const token = secureRandomHex(TOKEN_BYTES);
    const invitation = { ...options, id: secureRandomHex(6), tokenDigest: sha256Sync(token), revoked: false };
    await this.#save([invitation], []);
    const { id, name, group, relay, usesLeft: uses, expiresMs } = invitation;
    this.audit.record('invited', {
      invitation: id,
      name,
      group,
      relay,
      uses,
      expires: new Date(expiresMs).toISOString(),
    });
    return { ...invitation, token };
  }

  /**
   * The site that a key belongs to. A new key uses up one use of an invitation, and so does one that now reaches the
   * server another way.
   */
  enrol({ token, ...enrolment }: EnrolmentRequest, from: string): Promise<SiteRecord> {
    return this.#mutex.runExclusive(async () => {
      const existing = this.#sites.get(enrolment.publicKey);
      if (existing?.revoked) throw revokedError();
      if (existing?.audience === enrolment.audience) return existing;

      const invitation = this.#invitations.get(sha256Sync(token));
      if (!invitation || invitation.audience !== enrolment.audience) throw invitationError('unknown');
      const state = getInvitationState(invitation);
      if (state !== 'open') throw invitationError(state);

      const name = existing?.name ?? this.#chooseName(invitation, enrolment.name);
      const site = {
        ...enrolment,
        name,
        group: existing?.group ?? invitation.group,
        relay: invitation.relay,
        invitationId: invitation.id,
        revoked: false,
      };
      await this.#save([{ ...invitation, usesLeft: invitation.usesLeft - 1 }], [site]);
      this.audit.record('enrolled', { site: name, invitation: invitation.id, publicKey: site.publicKey, from });
      return site;
    });
  }

  /** Returns the names of the sites that are now revoked. */
  revoke({
    site,
    invitationId,
    withSites,
  }: {
    site?: string;
    invitationId?: string;
    withSites?: boolean;
  }): Promise<string[]> {
    return this.#mutex.runExclusive(async () => {
      const invitations = [...this.#invitations.values()].filter(({ id }) => id === invitationId);
      const sites = this.sites.filter((candidate) =>
        site ? candidate === this.findByName(site) : withSites && candidate.invitationId === invitationId,
      );
      if (site ? sites.length === 0 : invitations.length === 0)
        throw new StatusError(
          'NOT_FOUND',
          `There is no ${site ? 'site of that name' : 'invitation with that id'}. "covey sites" lists them.`,
        );
      const markRevoked = <T>(records: T[]) => records.map((record) => ({ ...record, revoked: true }));
      await this.#save(markRevoked(invitations), markRevoked(sites));
      const names = sites.map(({ name }) => name);
      this.audit.record('revoked', { invitation: invitationId, sites: names });
      return names;
    });
  }

  /** The name of a revoked site passes only to an invitation that was made out to it. */
  #chooseName(invitation: InvitationRecord, requestedName: string): string {
    const name = invitation.name ?? requestedName;
    if (!CLIENT_ID.test(name)) throw new StatusError('INVALID_ARGUMENT', NAME_RULE);
    const holder = this.findByName(name);
    if (holder && !(holder.revoked && invitation.name))
      throw new StatusError(
        'PERMISSION_DENIED',
        `The name "${name}" belongs to another key. Use that client's --state folder, or another --name.`,
      );
    return name;
  }

  async #save(invitations: InvitationRecord[], sites: SiteRecord[]): Promise<void> {
    await this.store.saveAccess(invitations, sites);
    for (const invitation of invitations) this.#invitations.set(invitation.tokenDigest, invitation);
    for (const site of sites) this.#indexSite(site);
  }

  #indexSite(site: SiteRecord): void {
    this.#sites.set(site.publicKey, site);
    const holder = this.findByName(site.name);
    if (!holder || holder.revoked || holder.publicKey === site.publicKey)
      this.#sitesByName.set(site.name.toLowerCase(), site);
  }
}
