import { loadPlugins } from '../../jobs/node/plugins.js';
import { type RelayEvent, startRelay } from '../../relay/index.js';
import { formatNameList } from '../format.js';
import { readInvitation } from '../invitation.js';
import type { Output } from '../output.js';
import { showListenAddress } from '../server-display.js';
import { frontendOptions, type ServerFlags } from '../server-flags.js';

function showRelayEvent(output: Output, event: RelayEvent): void {
  output.record(event);
  if (event.event === 'connected') output.log('Connected to the server.');
  else if (event.event === 'idle') output.log('Connected. Waiting for a job.');
  else if (event.event === 'disconnected')
    output.log(`No connection: ${event.reason}. Trying again until there is one.`);
  else if (event.event === 'forwarding') output.log(`Every reply goes up as it is. ${event.reason}`);
  else if (event.event === 'summed')
    output.print(`round ${event.round}  ${event.task}  replies sent as one: ${event.replies}`);
  else if (event.event === 'joined' || event.event === 'left')
    output.log(`${formatNameList(event.clients)} ${event.event}; ${event.present} here.`);
}

export async function run(output: Output, invite: string, flags: ServerFlags & { hold?: number }): Promise<void> {
  const relay = await startRelay({
    ...frontendOptions(flags),
    invitation: await readInvitation(invite),
    holdSeconds: flags.hold,
    plugins: await loadPlugins(flags.plugin),
    onEvent: (event) => showRelayEvent(output, event),
  });
  showListenAddress(output, relay, flags);
  await relay.stopped;
  output.print('The run has finished.');
}
