import { loadPlugins } from '../../methods/node/plugins.js';
import { type RelayEvent, startRelay } from '../../relay/index.js';
import { someNames } from '../format.js';
import { invitationIn } from '../invitation.js';
import type { Output } from '../output.js';
import { type ServerFlags, sayWhere, stationOf } from '../serving.js';

function show(output: Output, event: RelayEvent): void {
  output.record(event);
  if (event.event === 'connected') output.note('Connected to the server.');
  else if (event.event === 'idle') output.note('Connected. Waiting for a job.');
  else if (event.event === 'disconnected')
    output.note(`No connection: ${event.reason}. Trying again until there is one.`);
  else if (event.event === 'forwarding') output.note(`Every reply goes up as it is. ${event.reason}`);
  else if (event.event === 'summed')
    output.say(`round ${event.round}  ${event.task}  replies sent as one: ${event.replies}`);
  else if (event.event === 'joined' || event.event === 'left')
    output.note(`${someNames(event.clients)} ${event.event}; ${event.present} here.`);
}

export async function run(output: Output, invite: string, flags: ServerFlags & { hold?: number }): Promise<void> {
  const relay = await startRelay({
    ...stationOf(flags),
    invitation: await invitationIn(invite),
    holdSeconds: flags.hold,
    plugins: await loadPlugins(flags.plugin),
    onEvent: (event) => show(output, event),
  });
  sayWhere(output, relay, flags);
  await relay.stopped;
  output.say('The run has finished.');
}
