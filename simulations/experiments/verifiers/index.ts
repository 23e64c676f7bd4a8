import { loadPlugins } from '../../../methods/node/plugins.js';
import { checkJob } from '../../../methods/registry.js';
import { packagePath } from '../../../shared/node/files.js';

// Verifiers that only an experiment has a use for. They are plugins, like a user's.

const NAMES = ['brief', 'outages', 'symbols'];

export const pluginsFor = ({ verifier }: { verifier?: unknown }): string[] =>
  NAMES.filter((name) => name === verifier).map((name) =>
    packagePath('dist', 'simulations', 'experiments', 'verifiers', `${name}.js`),
  );

export const checkTrial = async (job: Record<string, unknown>) => checkJob(job, await loadPlugins(pluginsFor(job)));
