import { readPolicyFile } from '../../client/node/policy-file.js';
import { type FileSiteEvent, type FileSiteOptions, runSite } from '../../client/node/site.js';
import { openEngine } from '../../kernels/node/open.js';
import { loadPlugins } from '../../methods/node/plugins.js';
import { counted, duration } from '../../shared/words.js';
import type { CommonFlags } from '../flags.js';
import { invitationIn } from '../invitation.js';
import { llmIn } from '../llm.js';
import type { Output } from '../output.js';
import { showBackend, showTransfer } from '../progress.js';

function show(output: Output, event: FileSiteEvent, backend: string): void {
  if (event.event !== 'transfer' && event.event !== 'started')
    output.record(event.event === 'done' ? { ...event, backend } : event);
  switch (event.event) {
    case 'transfer':
      showTransfer(output, event);
      break;
    case 'connected':
      output.say(`Joined a run of ${event.job.method.name}, ${counted(event.job.rounds, 'round')}.`);
      break;
    case 'idle':
      output.note('Connected. Waiting for a job.');
      break;
    case 'done':
      output.say(`The run has finished.${event.modelPath ? ` Model: ${event.modelPath}` : ''}`);
      break;
    case 'skipped':
      output.note(event.reason);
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
    case 'accepted':
    case 'late':
      output.say(`round ${event.round}  ${event.task}  ${event.event}  ${duration(event.seconds)}`);
  }
}

export async function run(
  output: Output,
  invite: string,
  flags: CommonFlags &
    Pick<FileSiteOptions, 'data' | 'name' | 'state' | 'group' | 'once'> & { policy?: string; llm?: string },
) {
  const invitation = await invitationIn(invite);
  const policy = flags.policy === undefined ? undefined : await readPolicyFile(flags.policy);
  const plugins = await loadPlugins(flags.plugin);
  const engine = await openEngine(flags.backend);
  try {
    showBackend(output, engine.info);
    await runSite({
      ...flags,
      invitation,
      policy,
      llm: llmIn(flags.llm),
      plugins,
      engine,
      onEvent: (event) => show(output, event, engine.info.name),
    });
  } finally {
    await engine.close();
  }
}
