import { loadPlugins } from '../../../methods/node/plugins.js';
import { resolveJob } from '../../../methods/registry.js';
import { packagePath } from '../../../shared/node/files.js';

// Verifiers that only an experiment has a use for. They are plugins, like a user's.

const NAMES = ['brief', 'outages', 'symbols'];

export const verifierPluginPaths = ({ verifier }: { verifier?: unknown }): string[] =>
  NAMES.filter((name) => name === verifier).map((name) =>
    packagePath('dist', 'simulations', 'experiments', 'verifiers', `${name}.js`),
  );

export const resolveTrialJob = async (job: Record<string, unknown>) =>
  resolveJob(job, await loadPlugins(verifierPluginPaths(job)));
