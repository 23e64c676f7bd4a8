// Shell scripts stand in for sbatch, squeue and scancel, since several real clusters need Slurm's accounting database.
import { chmodSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { cancelSlurmJob, hasSlurmJobEnded, submitSlurmJob } from '../../simulations/slurm/commands.js';
import { scratch } from '../support/files.js';

afterEach(() => vi.unstubAllEnvs());

/** Job 42 runs on the local cluster. On the cluster `far` it has `farState`. Returns what scancel was asked. */
function installStandIns({ sbatchOutput = '42;far', farState = '' }) {
  const folder = scratch({
    sbatch: `#!/bin/sh\nprintf '${sbatchOutput}\\n'`,
    squeue: `#!/bin/sh
      [ -z "$SQUEUE_PARTITION" ] || exit 0
      case " $* " in *" --clusters=far "*) printf 'CLUSTER: far\\n${farState}\\n' ;; *) echo RUNNING ;; esac`,
    scancel: '#!/bin/sh\necho "$SCANCEL_PARTITION$*" > "$0.log"',
  });
  for (const name of readdirSync(folder)) chmodSync(join(folder, name), 0o755);
  vi.stubEnv('PATH', folder);
  return () => readFileSync(join(folder, 'scancel.log'), 'utf8').trim();
}

describe.skipIf(process.platform === 'win32')('a Slurm job', () => {
  test.each([
    ['42;far', '--clusters=far 42'],
    ['42', '42'],
    ['A notice from the site\\n42;far', '--clusters=far 42'],
  ])('that sbatch reports as %j is cancelled with %j', async (sbatchOutput, expected) => {
    const readCancelled = installStandIns({ sbatchOutput });
    cancelSlurmJob(await submitSlurmJob([], ''));
    expect(readCancelled()).toBe(expected);
  });

  test.each([
    ['', true],
    ['COMPLETING', true],
    ['PENDING', false],
  ])('on another cluster is watched there: state %j', async (farState, hasEnded) => {
    installStandIns({ farState });
    expect(await hasSlurmJobEnded(await submitSlurmJob(['--clusters=near,far'], ''))).toBe(hasEnded);
  });

  test("is not hidden by a user's default filters", async () => {
    const readCancelled = installStandIns({});
    vi.stubEnv('SQUEUE_PARTITION', 'other');
    vi.stubEnv('SCANCEL_PARTITION', 'other');
    expect(await hasSlurmJobEnded({ id: '42' })).toBe(false);
    cancelSlurmJob({ id: '42' });
    expect(readCancelled()).toBe('42');
  });

  test('whose id sbatch does not print is an error', async () => {
    installStandIns({ sbatchOutput: '' });
    await expect(submitSlurmJob(['--quiet'], '')).rejects.toThrow('sbatch printed no job id');
  });
});
