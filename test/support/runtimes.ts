import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';

const CACHE = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'covey', 'runtimes');

/** Installs one version of a program from conda-forge, once, and gives its path. */
export function installRuntime(name: string, version: string, program = name): string {
  const prefix = join(CACHE, `${name}-${version}`);
  const path = join(prefix, 'bin', program);
  const flags = ['--yes', '--quiet', '--prefix', prefix, '--override-channels', '--channel', 'conda-forge'];
  if (!existsSync(path)) execFileSync('micromamba', ['create', ...flags, `${name}=${version}`]);
  return path;
}

export const installDeno = () => installRuntime('deno', '2.8');

/** Turns off their telemetry and their checks for updates. */
export const QUIET_RUNTIMES = { DO_NOT_TRACK: '1', DENO_NO_UPDATE_CHECK: '1', ORT_DISABLE_TELEMETRY: '1' };
