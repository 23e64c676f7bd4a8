import { spawnSync } from 'node:child_process';

/** Installs packages from conda-forge into a new folder, and says whether that worked. */
export function createCondaEnvironment(folder, packages) {
  const flags = ['--yes', '--quiet', '--prefix', folder, '--override-channels', '--channel', 'conda-forge'];
  return ['micromamba', 'mamba', 'conda'].some(
    (tool) => spawnSync(tool, ['create', ...flags, ...packages], { stdio: ['ignore', 2, 2] }).status === 0,
  );
}
