import type { Invitation, ServerEndpoint } from '../../federation/invitation.js';
import type { Job } from '../../federation/job.js';
import { sha256 } from '../../shared/digest.js';
import { inputError } from '../../shared/errors.js';
import { suggestName } from '../../shared/suggest.js';
import { type ClientStorage, loadOrCreateKey } from '../state/storage.js';
import { createEndpointRotation } from '../transport/backoff.js';
import { type SiteIdentity, signIn } from '../transport/sign-in.js';
import type { Transport } from '../transport/transport.js';

/** What a site needs to reach its server, and to be known there. */
export interface SiteAccess {
  readonly invitation: Invitation;
  readonly storage: ClientStorage;
  /** How the server knows this site, unless its invitation says. By default it is made from the site's key. */
  readonly name?: string;
  /** One of the job's `clients.groups`, unless the invitation says. */
  readonly group?: string;
  dial(endpoint: ServerEndpoint, key?: string): Transport;
}

/** A site's key, and the name and group under which one server knows it. */
export class SiteAccount {
  readonly #nextEndpoint: ReturnType<typeof createEndpointRotation>;
  #identity: SiteIdentity;

  static async open(access: SiteAccess): Promise<SiteAccount> {
    const key = await loadOrCreateKey(access.storage);
    const requestedName = access.name ?? `site-${(await sha256(`name ${key}`)).slice(0, 8)}`;
    // What a local server is shown must not be the key that this site signs with elsewhere.
    const localKey = access.invitation.token ? undefined : await sha256(`local ${key}`);
    return new SiteAccount(access, key, requestedName, localKey);
  }

  private constructor(
    private readonly access: SiteAccess,
    readonly key: string,
    private readonly requestedName: string,
    private readonly localKey: string | undefined,
  ) {
    this.#nextEndpoint = createEndpointRotation(access.invitation);
    this.#identity = { name: requestedName };
  }

  /** An invitation may give another name, which is known after signing in. */
  get name(): string {
    return this.#identity.name;
  }

  /** `failed` says that the previous connection was lost, so that a standby is tried. */
  readonly dial = (failed: boolean) => this.access.dial(this.#nextEndpoint(failed), this.localKey);

  readonly signIn = async (transport: Transport) => {
    const { invitation } = this.access;
    if (invitation.token) this.#identity = await signIn(transport, invitation, this.key, this.requestedName);
  };

  /** An invitation's group is passed over by a job that has none. */
  readonly chooseGroup = ({ clients }: Job): string | undefined => {
    const invitedGroup = this.#identity.group;
    const groups = clients.groups?.map(({ name }) => name) ?? [];
    const group = groups.length > 0 ? (invitedGroup ?? this.access.group) : this.access.group;
    if (group === undefined ? groups.length === 0 : groups.includes(group)) return group;
    throw inputError(
      `${invitedGroup ? 'The invitation' : '--group'} must name one of the job's groups. ${suggestName(group ?? '', groups)}`,
    );
  };
}
