import { execFile, spawnSync } from 'node:child_process';
import { promisify } from 'node:util';
import { inputError } from '../../shared/errors.js';
import { getErrorCode } from '../../shared/node/files.js';

const run = promisify(execFile);
const COMMAND_TIMEOUT_MS = 60_000;

export const shellQuote = (word: string) => `'${word.replaceAll("'", String.raw`'\''`)}'`;

/** Submits a batch script, and returns the Slurm job's id. */
export async function submitSlurmJob(flags: readonly string[], script: string): Promise<string> {
  try {
    const running = run('sbatch', ['--parsable', ...flags], { timeout: COMMAND_TIMEOUT_MS });
    running.child.stdin?.on('error', () => {}).end(script);
    return (await running).stdout.trim().split(';')[0];
  } catch (error) {
    if (getErrorCode(error) === 'ENOENT') throw inputError('--launcher slurm needs sbatch, which is not on the PATH.');
    throw inputError(
      `Slurm refused the workers' job: ${(error as { stderr?: string }).stderr?.trim() || 'sbatch did not answer'}`,
    );
  }
}

/** If Slurm's controller does not answer, the job is taken to be still running. */
export const hasSlurmJobEnded = (id: string): Promise<boolean> =>
  run('squeue', ['--noheader', '--jobs', id, '--format', '%T'], { timeout: COMMAND_TIMEOUT_MS }).then(
    ({ stdout }) => ['', 'COMPLETING'].includes(stdout.trim()),
    ({ stderr }) => /Invalid job id/.test(stderr),
  );

/** Synchronous, so that a signal handler can call it just before the process dies. */
export const cancelSlurmJob = (id: string) => void spawnSync('scancel', [id], { timeout: COMMAND_TIMEOUT_MS });
