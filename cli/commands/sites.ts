import { callAdmin } from '../../server/access/admin-client.js';
import type { AdminFlags } from '../flags.js';
import { formatTable } from '../format.js';
import type { Output } from '../output.js';

function describeSiteState({ revoked, present }: { revoked: boolean; present: boolean }): string {
  if (revoked) return 'revoked';
  return present ? 'in the job' : 'enrolled';
}

export async function run(output: Output, { server }: AdminFlags): Promise<void> {
  const { sites, invitations } = await callAdmin(server, 'ListSites', {});
  for (const site of sites) output.record({ event: 'site', ...site });
  for (const invitation of invitations) output.record({ event: 'invitation', ...invitation });

  const siteRows = sites.map(({ name, group, invitationId, revoked, present }) => [
    name,
    describeSiteState({ revoked, present }),
    group,
    invitationId,
  ]);
  output.print(
    sites.length
      ? formatTable([['site', 'state', 'group', 'invitation'], ...siteRows], 'left')
      : 'No site has enrolled.',
  );
  const invitationRows = invitations.map(({ id, name, group, usesLeft, expires }) => [
    id,
    name,
    group,
    String(usesLeft),
    expires,
  ]);
  if (invitationRows.length)
    output.print(
      `\n${formatTable([['open invitation', 'for', 'group', 'uses left', 'expires'], ...invitationRows], 'left')}`,
    );
}
