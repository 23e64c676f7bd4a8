import { readPolicyFile } from '../../client/node/policy-file.js';
import { type FileSiteEvent, type FileSiteOptions, runFileSite } from '../../client/node/site.js';
import { formatRoundCount } from '../../federation/schedule.js';
import { loadPlugins } from '../../jobs/node/plugins.js';
import { openEngine } from '../../kernels/node/open-engine.js';
import { formatDuration } from '../../shared/format.js';
import type { CommonFlags } from '../flags.js';
import { formatDisconnection, IDLE_MESSAGE } from '../format.js';
import { readInvitation } from '../invitation-argument.js';
import { parseLlmFlag } from '../llm-flag.js';
import type { Output } from '../output.js';
import { createStepDisplay, showBackend, showTransfer } from '../progress.js';

interface ClientFlags extends CommonFlags, Pick<FileSiteOptions, 'data' | 'name' | 'state' | 'group' | 'once'> {
  policy?: string;
  llm?: string;
}

function showSiteEvent(output: Output, event: FileSiteEvent, backend: string): void {
  if (event.event !== 'transfer' && event.event !== 'started')
    output.record(event.event === 'done' ? { ...event, backend } : event);
  switch (event.event) {
    case 'transfer':
      showTransfer(output, event);
      break;
    case 'connected':
      output.print(`Joined a run of ${event.job.method.name}, ${formatRoundCount(event.job.rounds)}.`);
      break;
    case 'idle':
      output.log(IDLE_MESSAGE);
      break;
    case 'done':
      output.print(`The run has finished.${event.modelPath ? ` Model: ${event.modelPath}` : ''}`);
      break;
    case 'missed-end':
      output.print(`This site's last run has ended. Model: ${event.modelPath}`);
      break;
    case 'notice':
      output.log(event.message);
      break;
    case 'skipped':
      output.log(event.reason);
      break;
    case 'disconnected':
      output.log(formatDisconnection(event.reason));
      break;
    case 'refused':
      output.log(`round ${event.round}  ${event.task}  refused: ${event.reason}`);
      break;
    case 'warning':
      output.log(`round ${event.round}  ${event.task}  ${event.message}`);
      break;
    case 'accepted':
    case 'late':
      output.print(`round ${event.round}  ${event.task}  ${event.event}  ${formatDuration(event.seconds)}`);
  }
}

export async function run(output: Output, invite: string, flags: ClientFlags): Promise<void> {
  const invitation = await readInvitation(invite);
  const policy = flags.policy === undefined ? undefined : await readPolicyFile(flags.policy);
  const plugins = await loadPlugins(flags.plugin);
  const engine = await openEngine(flags);
  try {
    showBackend(output, engine.info);
    engine.onReopen = (info) => showBackend(output, info);
    const showSteps = createStepDisplay(output);
    await runFileSite({
      ...flags,
      invitation,
      policy,
      llm: parseLlmFlag(flags.llm),
      plugins,
      engine,
      onEvent(event) {
        if (event.event === 'progress') showSteps(`round ${event.round}  ${event.task}`, event);
        else if (event.event !== 'transfer') output.setStatusLine('');
        showSiteEvent(output, event, engine.info.name);
      },
    });
  } finally {
    await engine.close();
  }
}
