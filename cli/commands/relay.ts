import { loadPlugins } from '../../jobs/node/plugins.js';
import { type RelayEvent, startRelay } from '../../relay/index.js';
import { formatDisconnection, formatPresenceChange, IDLE_MESSAGE } from '../format.js';
import { readInvitation } from '../invitation-argument.js';
import type { Output } from '../output.js';
import { showListenAddress } from '../server-display.js';
import { frontendOptions, type ServerFlags } from '../server-flags.js';

function showRelayEvent(output: Output, event: RelayEvent): void {
  output.record(event);
  switch (event.event) {
    case 'connected':
      output.log('Connected to the server.');
      break;
    case 'idle':
      output.log(IDLE_MESSAGE);
      break;
    case 'disconnected':
      output.log(formatDisconnection(event.reason));
      break;
    case 'forwarding':
      output.log(`Every reply goes up as it is. ${event.reason}`);
      break;
    case 'warning':
      output.log(event.message);
      break;
    case 'summed':
      output.print(`round ${event.round}  ${event.task}  replies sent as one: ${event.replies}`);
      break;
    case 'joined':
    case 'left':
      output.log(formatPresenceChange(event));
  }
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
