import { execFile, spawnSync } from 'node:child_process';
import { promisify } from 'node:util';
import { withoutTrackerCredentials } from '../../server/trackers/mlflow-api.js';
import { inputError } from '../../shared/errors.js';
import { getErrorCode } from '../../shared/node/files.js';
import { pickBy } from '../../shared/objects.js';

const run = promisify(execFile);
const COMMAND_TIMEOUT_MS = 60_000;

export const shellQuote = (word: string) => `'${word.replaceAll("'", String.raw`'\''`)}'`;

/** Each cluster numbers its own jobs. `cluster` is missing for a job on the local one. */
export interface SlurmJob {
  readonly id: string;
  readonly cluster?: string;
}

export const describeSlurmJob = ({ id, cluster }: SlurmJob) =>
  `Slurm's job ${id}${cluster ? ` on cluster ${cluster}` : ''}`;

/** `--clusters` may come from a flag or from the environment, and may list several, so only sbatch knows the cluster. */
export async function submitSlurmJob(flags: readonly string[], script: string): Promise<SlurmJob> {
  const output = await runSbatch(flags, script);
  const [, id, cluster] = [...output.matchAll(/^(\d+)(?:;(\S+))?$/gm)].at(-1) ?? [];
  if (!id) throw inputError('sbatch printed no job id. Leave --quiet and --test-only out of --sbatch.');
  return { id, cluster };
}

async function runSbatch(flags: readonly string[], script: string): Promise<string> {
  try {
    // Slurm stores the environment with the job, and hands it to the workers.
    const env = withoutTrackerCredentials(process.env);
    const running = run('sbatch', ['--parsable', ...flags], { timeout: COMMAND_TIMEOUT_MS, env });
    running.child.stdin?.on('error', () => {}).end(script);
    return (await running).stdout;
  } catch (error) {
    if (getErrorCode(error) === 'ENOENT') throw inputError('--launcher slurm needs sbatch, which is not on the PATH.');
    throw inputError(
      `Slurm refused the workers' job: ${(error as { stderr?: string }).stderr?.trim() || 'sbatch did not answer'}`,
    );
  }
}

const clusterFlags = ({ cluster }: SlurmJob) => (cluster ? [`--clusters=${cluster}`] : []);

/** Leaves out a user's defaults for squeue and scancel, such as SQUEUE_PARTITION, which could filter the job out. */
const jobCommandOptions = () => ({
  timeout: COMMAND_TIMEOUT_MS,
  env: pickBy(process.env, (_, name) => !/^(SQUEUE|SCANCEL)_/.test(name)),
});

/** If Slurm's controller does not answer, the job is taken to be still running. */
export const hasSlurmJobEnded = (job: SlurmJob): Promise<boolean> =>
  run('squeue', [...clusterFlags(job), '--noheader', '--jobs', job.id, '--format', '%T'], jobCommandOptions()).then(
    // Some versions print the cluster's name in spite of --noheader.
    ({ stdout }) => ['', 'COMPLETING'].includes(stdout.replace(/^CLUSTER: .*/, '').trim()),
    ({ stderr }) => /Invalid job id/.test(stderr),
  );

/** Synchronous, so that a signal handler can call it just before the process dies. */
export const cancelSlurmJob = (job: SlurmJob) =>
  void spawnSync('scancel', [...clusterFlags(job), job.id], jobCommandOptions());
