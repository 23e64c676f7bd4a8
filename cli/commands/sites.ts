import { callAdmin } from '../../server/admin-client.js';
import type { AdminFlags } from '../flags.js';
import { table } from '../format.js';
import type { Output } from '../output.js';

export async function run(output: Output, { server }: AdminFlags): Promise<void> {
  const { sites, invitations } = await callAdmin(server, 'ListSites', {});
  for (const site of sites) output.record({ event: 'site', ...site });
  for (const invitation of invitations) output.record({ event: 'invitation', ...invitation });

  const enrolled = sites.map(({ name, group, invitationId, revoked, present }) => [
    name,
    revoked ? 'revoked' : present ? 'in the job' : 'enrolled',
    group,
    invitationId,
  ]);
  output.say(
    sites.length ? table([['site', 'state', 'group', 'invitation'], ...enrolled], 'left') : 'No site has enrolled.',
  );
  const open = invitations.map(({ id, name, group, usesLeft, expires }) => [
    id,
    name,
    group,
    String(usesLeft),
    expires,
  ]);
  if (open.length)
    output.say(`\n${table([['open invitation', 'for', 'group', 'uses left', 'expires'], ...open], 'left')}`);
}
