import { callAdmin } from '../../server/access/admin-client.js';
import { inputError } from '../../shared/errors.js';
import { formatNameList } from '../../shared/format.js';
import type { AdminFlags } from '../flags.js';
import type { Output } from '../output.js';

export async function run(
  output: Output,
  site: string | undefined,
  { server, invitation, withSites }: AdminFlags & { invitation?: string; withSites?: boolean },
) {
  const isValid = site ? !invitation && !withSites : Boolean(invitation);
  if (!isValid) throw inputError('Name a site, or else give --invitation ID. "covey sites" lists both.');
  const { sites } = await callAdmin(server, 'Revoke', site ? { site } : { invitationId: invitation, withSites });
  output.record({ event: 'revoked', invitation, sites });
  if (invitation) output.print(`Invitation ${invitation} can no longer be used.`);
  if (sites.length) output.print(`Shut out: ${formatNameList(sites)}.`);
}
