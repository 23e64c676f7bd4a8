import { networkInterfaces } from 'node:os';
import type { JobView } from '../../federation/dashboard.js';
import { formatInvitation, formatJoinLink, type ServerEndpoint, signInAudience } from '../../federation/invitation.js';
import { CLIENT_ID, NAME_RULE } from '../../federation/wire.js';
import type * as wire from '../../protos/messages.js';
import { type Address, isLoopback, parseAddress } from '../../shared/address.js';
import { inputError } from '../../shared/errors.js';
import { assertInstalled } from '../../shared/node/optional-packages.js';
import { siteOwnerId } from '../access/authenticator.js';
import type { SiteRegistry } from '../access/site-registry.js';
import type { RunRouter } from './run-router.js';

/** The admin's calls about jobs. A server with one job and a server with a queue each have their own. */
export interface JobAdmin {
  submit(request: wire.SubmitJobRequest): Promise<wire.SubmitJobResponse>;
  cancel(request: wire.CancelJobRequest): Promise<wire.CancelJobResponse>;
  list(): Promise<wire.ListJobsResponse>;
  /** For the dashboard: a queue's job other than the one that is open. */
  readStoredView?(name: string): Promise<JobView | undefined>;
}

export const isWildcard = ({ host }: Address) => ['0.0.0.0', '[::]'].includes(host);

/** For a server that listens everywhere, the first address that leads off this machine. */
function guessPublicAddress(address: Address): Address {
  if (!isWildcard(address)) return address;
  const externalInterface = Object.values(networkInterfaces())
    .flat()
    .find((candidate) => candidate?.family === 'IPv4' && !candidate.internal);
  return { ...address, host: externalInterface?.address ?? '127.0.0.1' };
}

export interface OwnEndpoint extends ServerEndpoint {
  /** Whether its certificate is one that the server made. */
  readonly selfSigned: boolean;
}

function chooseBrowserTrust({ selfSigned }: OwnEndpoint, publicAddress: Address): string {
  if (isLoopback(publicAddress.host)) return 'plain';
  if (!selfSigned) return 'ca';
  throw inputError(
    'A browser cannot pin a fingerprint, and trains only on a secure page. Away from localhost, start the server with a certificate that browsers trust ' +
      '(--tls-cert and --tls-key, or --plaintext behind a proxy that has one), and give the name in it as --address.',
  );
}

/** The admin service: invitations, sites and jobs. */
export class AdminHandlers {
  constructor(
    private readonly siteRegistry: SiteRegistry,
    private readonly router: RunRouter,
    readonly jobs: JobAdmin,
    private readonly getEndpoint: () => OwnEndpoint,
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
    if ([name, group].some((value) => value && !CLIENT_ID.test(value))) throw inputError(NAME_RULE);
    if (name && uses > 1) throw inputError('An invitation that names its site can be used only once.');
    if (name && this.siteRegistry.findByName(name)?.revoked === false)
      throw inputError(`"${name}" is enrolled. Revoke it first, to give its name to a new key.`);
    const serverEndpoint = this.getEndpoint();
    const [publicAddress, ...standbys] = address
      ? address.split(',').map(parseAddress)
      : [guessPublicAddress(serverEndpoint.address)];
    if (forBrowser && (standbys.length > 0 || forRelay))
      throw inputError('A link for a browser has one address, and cannot be for a relay.');
    if (forBrowser) assertInstalled('servingBrowsers');
    const siteTrust = byAuthority ? 'ca' : serverEndpoint.trust;
    const trust = forBrowser ? chooseBrowserTrust(serverEndpoint, publicAddress) : siteTrust;
    const endpoint = { address: publicAddress, standbys, trust };
    const { id, token, expiresMs } = await this.siteRegistry.invite({
      name: name || undefined,
      group: group || undefined,
      relay: forRelay || undefined,
      audience: signInAudience(endpoint),
      usesLeft: uses,
      expiresMs: Date.now() + 1000 * validSeconds,
    });
    return {
      id,
      invitation: (forBrowser ? formatJoinLink : formatInvitation)({ ...endpoint, token }),
      expires: new Date(expiresMs).toISOString(),
    };
  }

  async revoke(request: wire.RevokeRequest): Promise<wire.RevokeResponse> {
    const sites = await this.siteRegistry.revoke(request);
    for (const name of sites) this.router.service?.evict(name, 'its credential was revoked');
    return { sites };
  }

  async listSites(): Promise<wire.ListSitesResponse> {
    return {
      sites: this.siteRegistry.sites.map(({ name, group = '', invitationId, revoked }) => ({
        name,
        group,
        invitationId,
        revoked,
        present: Boolean(this.router.service?.roster.getClients(siteOwnerId(name)).length),
      })),
      invitations: this.siteRegistry.openInvitations.map(({ id, name = '', group = '', usesLeft, expiresMs }) => ({
        id,
        name,
        group,
        usesLeft,
        expires: new Date(expiresMs).toISOString(),
      })),
    };
  }
}
