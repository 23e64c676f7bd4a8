import { callAdmin } from '../../server/admin-client.js';
import { isLoopback, showAddress } from '../../shared/address.js';
import { parseInvitation } from '../../shared/invitation.js';
import { counted } from '../../shared/words.js';
import type { AdminFlags } from '../flags.js';
import type { Output } from '../output.js';

interface Flags extends AdminFlags {
  name?: string;
  group?: string;
  uses: number;
  expires: number;
  address?: string;
  pin: boolean;
  browser?: boolean;
  relay?: boolean;
}

/** Standard output takes the invitation alone, so that a script can pass it on. */
export async function run(
  output: Output,
  { server, name, group, uses, expires, address, pin, browser, relay }: Flags,
): Promise<void> {
  const made = await callAdmin(server, 'Invite', {
    name,
    group,
    uses,
    address,
    validSeconds: expires,
    byAuthority: !pin,
    forBrowser: browser,
    forRelay: relay,
  });
  const { address: reached } = parseInvitation(made.invitation);
  output.record({ event: 'invitation', ...made, uses });
  output.say(made.invitation);
  output.note(
    `Invitation ${made.id} is good for ${name ?? counted(uses, 'site')} until ${made.expires}. Hand it over in private, to be ${browser ? 'opened in a browser.' : `used as: covey ${relay ? 'relay INVITE --out DIR' : 'client INVITE --data PATH'}`}`,
  );
  if (address) return;
  output.note(
    isLoopback(reached.host)
      ? 'It works on this machine only. For others, start the server with --listen 0.0.0.0:PORT.'
      : `If sites do not reach the server at ${showAddress(reached)}, make one with --address.`,
  );
}
