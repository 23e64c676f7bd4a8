import { CLIENT_ID, NAME_RULE, PROTOCOL_VERSION } from '../../federation/wire.js';
import type * as wire from '../../protos/messages.js';
import type { Caller } from '../access/authenticator.js';
import type { SiteRegistry } from '../access/site-registry.js';
import type { ClientRoster } from '../run/client-roster.js';
import { StatusError } from '../transport/status-error.js';

export function checkProtocol(version: number): void {
  if (version === PROTOCOL_VERSION) return;
  const older = version < PROTOCOL_VERSION ? 'client' : 'server';
  throw new StatusError(
    'FAILED_PRECONDITION',
    `The server speaks protocol ${PROTOCOL_VERSION} and the client ${version}. Upgrade the ${older}.`,
  );
}

export function checkOwner(roster: ClientRoster, client: string, caller: Caller): void {
  const owner = roster.getOwner(client);
  if (owner === undefined) throw new StatusError('ABORTED', 'Join before answering.');
  if (owner !== caller.owner) throw new StatusError('PERMISSION_DENIED', 'That client belongs to another key.');
}

/** An enrolled site speaks for itself alone, unless it is a relay, and nobody else speaks for it. */
export function checkNames(clients: readonly string[], { site }: Caller, siteRegistry?: SiteRegistry): void {
  if (clients.length === 0 || !clients.every((client) => CLIENT_ID.test(client)))
    throw new StatusError('INVALID_ARGUMENT', NAME_RULE);
  const foreignClient =
    site && !site.relay
      ? clients.find((client) => client !== site.name)
      : clients.find((client) => siteRegistry?.findByName(client));
  if (foreignClient) throw new StatusError('PERMISSION_DENIED', `This key is not enrolled as "${foreignClient}".`);
}

export function checkGroup({ groups, clientIds }: wire.JoinRequest, { site }: Caller): void {
  if (site?.group && clientIds.some((client) => groups[client] !== site.group))
    throw new StatusError('PERMISSION_DENIED', `This site was invited to the group "${site.group}".`);
}
