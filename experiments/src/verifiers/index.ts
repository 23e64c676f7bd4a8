import { loadPlugins } from '../../../jobs/node/plugins.js';
import { resolveWrittenJob } from '../../../jobs/node/resolve.js';
import { packagePath } from '../../../shared/node/files.js';

// Verifiers that only experiments use. They are loaded as plugins, like a user's.

const NAMES = ['brief', 'outages', 'symbols'];

export const verifierPluginPaths = ({ verifier }: { verifier?: unknown }): string[] =>
  NAMES.filter((name) => name === verifier).map((name) =>
    packagePath('dist', 'experiments', 'src', 'verifiers', `${name}.js`),
  );

export const resolveTrialJob = async (job: Record<string, unknown>) =>
  resolveWrittenJob(job, await loadPlugins(verifierPluginPaths(job)));
