import type { ClientEvent } from '../../client/host.js';
import { runSite } from '../../client/node/site.js';
import { openEngine } from '../../kernels/node/open.js';
import { loadPlugins } from '../../simulations/plugins.js';
import type { CommonFlags } from '../flags.js';
import { counted, duration } from '../format.js';
import type { Output } from '../output.js';
import { showBackend, showTransfer } from '../progress.js';

function show(output: Output, event: ClientEvent): void {
  if (event.event !== 'transfer') output.record(event);
  switch (event.event) {
    case 'transfer':
      showTransfer(output, event);
      break;
    case 'connected':
      output.say(`Joined a run of ${event.job.method.name}, ${counted(event.job.rounds, 'round')}.`);
      break;
    case 'disconnected':
      output.note(`No connection: ${event.reason}. Trying again until there is one.`);
      break;
    case 'refused':
      output.note(`round ${event.round}  ${event.task}  refused: ${event.reason}`);
      break;
    case 'warning':
      output.note(`round ${event.round}  ${event.task}  ${event.message}`);
      break;
    default:
      output.say(`round ${event.round}  ${event.task}  ${event.event}  ${duration(event.seconds)}`);
  }
}

export async function run(
  output: Output,
  address: string,
  flags: CommonFlags & { data: string; name?: string; state?: string; group?: string },
) {
  const { data, name, state, group } = flags;
  const plugins = await loadPlugins(flags.plugin);
  const engine = await openEngine(flags.backend);
  try {
    showBackend(output, engine.info);
    const result = await runSite({
      address,
      data,
      name,
      state,
      group,
      plugins,
      engine,
      onEvent: (event) => show(output, event),
    });
    output.record({ event: 'done', ...result, backend: engine.info.name });
    output.say(`The run has finished.${result.modelPath ? ` Model: ${result.modelPath}` : ''}`);
  } finally {
    await engine.close();
  }
}
