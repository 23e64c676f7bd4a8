import { secretHex } from '../../shared/digest.js';
import { TOKEN_BYTES } from '../../shared/invitation.js';
import { digestOf } from '../../shared/node/hash.js';
import { Turns } from '../../shared/turns.js';
import { CLIENT_ID, NAME_RULE } from '../../shared/wire.js';
import { Rejection } from '../rejection.js';
import type { InvitationRecord, ServerStore, SiteRecord } from '../storage/storage.js';
import type { AuditLog } from './audit.js';

export type Terms = Pick<InvitationRecord, 'name' | 'group' | 'relay' | 'audience' | 'usesLeft' | 'expiresMs'>;

/** A site that has proved that it holds a key. */
export interface Applicant extends Pick<SiteRecord, 'publicKey' | 'audience' | 'name'> {
  readonly token: string;
}

const turnedAway = (why: string) => new Rejection('UNAUTHENTICATED', `${why} Ask the server's operator for a new one.`);
export const revoked = () => new Rejection('UNAUTHENTICATED', "This site's credential has been revoked.");

/**
 * The invitations that were issued and the sites that used them. It answers from memory, and stores each change before
 * it shows.
 */
export class Directory {
  readonly #turns = new Turns();
  /** By their tokens' digests. */
  readonly #invitations: Map<string, InvitationRecord>;
  /** By public key. A revoked key stays, so that it is never taken back. */
  readonly #sites: Map<string, SiteRecord>;
  /** The latest site to have each name, which is compared without case as file systems do. */
  readonly #names = new Map<string, SiteRecord>();

  constructor(
    private readonly store: ServerStore,
    private readonly audit: AuditLog,
    stored: { invitations: readonly InvitationRecord[]; sites: readonly SiteRecord[] },
  ) {
    this.#invitations = new Map(stored.invitations.map((each) => [each.tokenDigest, each]));
    this.#sites = new Map();
    for (const site of stored.sites) this.#remember(site);
  }

  get sites(): SiteRecord[] {
    return [...this.#names.values()];
  }

  get openInvitations(): InvitationRecord[] {
    return [...this.#invitations.values()].filter(
      (each) => !each.revoked && each.usesLeft > 0 && each.expiresMs > Date.now(),
    );
  }

  siteOf(publicKey: string): SiteRecord | undefined {
    return this.#sites.get(publicKey);
  }

  named(name: string): SiteRecord | undefined {
    return this.#names.get(name.toLowerCase());
  }

  /** The token is returned once, and only its digest is kept. */
  async invite(terms: Terms): Promise<InvitationRecord & { token: string }> {
    const token = secretHex(TOKEN_BYTES);
    const invitation = { ...terms, id: secretHex(6), tokenDigest: digestOf(token), revoked: false };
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
  admit({ token, ...applicant }: Applicant, from: string): Promise<SiteRecord> {
    return this.#turns.take(async () => {
      const known = this.#sites.get(applicant.publicKey);
      if (known?.revoked) throw revoked();
      if (known?.audience === applicant.audience) return known;

      const invitation = this.#invitations.get(digestOf(token));
      if (!invitation || invitation.audience !== applicant.audience)
        throw turnedAway('This server issued no such invitation.');
      if (invitation.revoked) throw turnedAway('The invitation has been revoked.');
      if (invitation.usesLeft === 0) throw turnedAway('The invitation has already been used.');
      if (invitation.expiresMs <= Date.now()) throw turnedAway('The invitation has expired.');

      const name = known?.name ?? this.#freeName(invitation, applicant.name);
      const site = {
        ...applicant,
        name,
        group: known?.group ?? invitation.group,
        relay: invitation.relay,
        invitationId: invitation.id,
        revoked: false,
      };
      await this.#save([{ ...invitation, usesLeft: invitation.usesLeft - 1 }], [site]);
      this.audit.record('enrolled', { site: name, invitation: invitation.id, publicKey: site.publicKey, from });
      return site;
    });
  }

  /** Returns the names of the sites that are now shut out. */
  revoke({
    site,
    invitationId,
    withSites,
  }: {
    site?: string;
    invitationId?: string;
    withSites?: boolean;
  }): Promise<string[]> {
    return this.#turns.take(async () => {
      const invitations = [...this.#invitations.values()].filter(({ id }) => id === invitationId);
      const sites = this.sites.filter((each) =>
        site ? each === this.named(site) : withSites && each.invitationId === invitationId,
      );
      if (site ? sites.length === 0 : invitations.length === 0)
        throw new Rejection(
          'NOT_FOUND',
          `There is no ${site ? 'site of that name' : 'invitation with that id'}. "covey sites" lists them.`,
        );
      const shut = <T>(records: T[]) => records.map((each) => ({ ...each, revoked: true }));
      await this.#save(shut(invitations), shut(sites));
      const names = sites.map(({ name }) => name);
      this.audit.record('revoked', { invitation: invitationId, sites: names });
      return names;
    });
  }

  /** The name of a revoked site passes only to an invitation that was made out to it. */
  #freeName(invitation: InvitationRecord, wanted: string): string {
    const name = invitation.name ?? wanted;
    if (!CLIENT_ID.test(name)) throw new Rejection('INVALID_ARGUMENT', NAME_RULE);
    const holder = this.named(name);
    if (holder && !(holder.revoked && invitation.name))
      throw new Rejection(
        'PERMISSION_DENIED',
        `The name "${name}" belongs to another key. Use that client's --state folder, or another --name.`,
      );
    return name;
  }

  async #save(invitations: InvitationRecord[], sites: SiteRecord[]): Promise<void> {
    await this.store.saveAccess(invitations, sites);
    for (const each of invitations) this.#invitations.set(each.tokenDigest, each);
    for (const site of sites) this.#remember(site);
  }

  #remember(site: SiteRecord): void {
    this.#sites.set(site.publicKey, site);
    const holder = this.named(site.name);
    if (!holder || holder.revoked || holder.publicKey === site.publicKey)
      this.#names.set(site.name.toLowerCase(), site);
  }
}
