import { parseInvitation } from '../../federation/invitation.js';
import { callAdmin } from '../../server/access/admin-client.js';
import { formatAddress, isLoopback } from '../../shared/address.js';
import { pluralize } from '../../shared/format.js';
import type { AdminFlags } from '../flags.js';
import type { Output } from '../output.js';

interface InviteFlags extends AdminFlags {
  name?: string;
  group?: string;
  uses: number;
  expires: number;
  address?: string;
  pin: boolean;
  browser?: boolean;
  relay?: boolean;
}

/** Only the invitation goes to standard output, so that a script can capture it. */
export async function run(
  output: Output,
  { server, name, group, uses, expires, address, pin, browser, relay }: InviteFlags,
): Promise<void> {
  const created = await callAdmin(server, 'Invite', {
    name,
    group,
    uses,
    address,
    validSeconds: expires,
    byAuthority: !pin,
    forBrowser: browser,
    forRelay: relay,
  });
  const { address: serverAddress } = parseInvitation(created.invitation);
  output.record({ event: 'invitation', ...created, uses });
  output.print(created.invitation);
  const recipients = name ?? pluralize(uses, 'site');
  const command = relay ? 'covey relay INVITE --out DIR' : 'covey client INVITE --data PATH';
  const usage = browser ? 'opened in a browser.' : `used as: ${command}`;
  output.log(
    `Invitation ${created.id} is good for ${recipients} until ${created.expires}. Hand it over in private, to be ${usage}`,
  );
  if (address) return;
  output.log(
    isLoopback(serverAddress.host)
      ? 'It works on this machine only. For others, start the server with --listen 0.0.0.0:PORT.'
      : `If sites do not reach the server at ${formatAddress(serverAddress)}, make one with --address.`,
  );
}
