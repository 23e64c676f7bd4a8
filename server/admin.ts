import { networkInterfaces } from 'node:os';
import type * as wire from '../protos/messages.js';
import { type Address, isLoopback, parseAddress } from '../shared/address.js';
import { inputError } from '../shared/errors.js';
import { audienceOf, type Endpoint, showInvitation, showLink } from '../shared/invitation.js';
import { CLIENT_ID, NAME_RULE } from '../shared/wire.js';
import type { Directory } from './access/directory.js';
import { ownerNamed } from './access/gate.js';
import type { Reception } from './reception.js';

/** The admin's calls about jobs. A server with one job and a server with a queue each have their own. */
export interface Jobs {
  submit(request: wire.SubmitJobRequest): Promise<wire.SubmitJobResponse>;
  cancel(request: wire.CancelJobRequest): Promise<wire.CancelJobResponse>;
  list(): Promise<wire.ListJobsResponse>;
}

export const isWildcard = ({ host }: Address) => ['0.0.0.0', '[::]'].includes(host);

/** For a server that listens everywhere, the first address that leads off this machine. */
function likeliest(address: Address): Address {
  if (!isWildcard(address)) return address;
  const outward = Object.values(networkInterfaces())
    .flat()
    .find((each) => each?.family === 'IPv4' && !each.internal);
  return { ...address, host: outward?.address ?? '127.0.0.1' };
}

export interface OwnEndpoint extends Endpoint {
  /** Whether its certificate is one that the server made. */
  readonly selfSigned: boolean;
}

function trustOfBrowsers({ selfSigned }: OwnEndpoint, reached: Address): string {
  if (isLoopback(reached.host)) return 'plain';
  if (!selfSigned) return 'ca';
  throw inputError(
    'A browser cannot pin a fingerprint, and trains only on a secure page. Away from localhost, start the server with a certificate that browsers trust ' +
      '(--tls-cert and --tls-key, or --plaintext behind a proxy that has one), and give the name in it as --address.',
  );
}

/** What each admin call means, whatever carries it. */
export class Admin {
  constructor(
    private readonly directory: Directory,
    private readonly reception: Reception,
    readonly jobs: Jobs,
    private readonly endpoint: () => OwnEndpoint,
  ) {}

  async invite({
    uses,
    validSeconds,
    name,
    group,
    address,
    byAuthority,
    forBrowser,
    forRelay,
  }: wire.InviteRequest): Promise<wire.InviteResponse> {
    if (uses === 0 || validSeconds === 0)
      throw inputError('An invitation needs at least one use, and some time to be used in.');
    if ([name, group].some((each) => each && !CLIENT_ID.test(each))) throw inputError(NAME_RULE);
    if (name && uses > 1) throw inputError('An invitation that names its site can be used only once.');
    if (name && this.directory.named(name)?.revoked === false)
      throw inputError(`"${name}" is enrolled. Revoke it first, to give its name to a new key.`);
    const own = this.endpoint();
    const [reached, ...standbys] = address ? address.split(',').map(parseAddress) : [likeliest(own.address)];
    if (forBrowser && (standbys.length > 0 || forRelay))
      throw inputError('A link for a browser has one address, and cannot be for a relay.');
    const endpoint = {
      address: reached,
      standbys,
      trust: forBrowser ? trustOfBrowsers(own, reached) : byAuthority ? 'ca' : own.trust,
    };
    const { id, token, expiresMs } = await this.directory.invite({
      name: name || undefined,
      group: group || undefined,
      relay: forRelay || undefined,
      audience: audienceOf(endpoint),
      usesLeft: uses,
      expiresMs: Date.now() + 1000 * validSeconds,
    });
    return {
      id,
      invitation: (forBrowser ? showLink : showInvitation)({ ...endpoint, token }),
      expires: new Date(expiresMs).toISOString(),
    };
  }

  async revoke(request: wire.RevokeRequest): Promise<wire.RevokeResponse> {
    const sites = await this.directory.revoke(request);
    for (const name of sites) this.reception.hosting?.shutOut(name, 'its credential was revoked');
    return { sites };
  }

  async listSites(): Promise<wire.ListSitesResponse> {
    return {
      sites: this.directory.sites.map(({ name, group = '', invitationId, revoked }) => ({
        ...{ name, group, invitationId, revoked },
        present: Boolean(this.reception.hosting?.roster.clientsOf(ownerNamed(name)).length),
      })),
      invitations: this.directory.openInvitations.map(({ id, name = '', group = '', usesLeft, expiresMs }) => ({
        ...{ id, name, group, usesLeft },
        expires: new Date(expiresMs).toISOString(),
      })),
    };
  }
}
