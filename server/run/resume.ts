import { omitPaths } from '../../federation/job.js';
import { type ResolvedJob, resolveJob } from '../../jobs/registry.js';
import { inputError } from '../../shared/errors.js';
import { isRecord } from '../../shared/objects.js';
import type { RunRecord } from '../storage/storage.js';

function findFirstDifference(stored: unknown, requested: unknown, path: string[] = []): string | undefined {
  if (isRecord(stored) && isRecord(requested)) {
    const keys = new Set([...Object.keys(stored), ...Object.keys(requested)]);
    return [...keys].map((key) => findFirstDifference(stored[key], requested[key], [...path, key])).find(Boolean);
  }
  const [storedJson, requestedJson] = [stored, requested].map((value) => JSON.stringify(value) ?? 'not set');
  if (storedJson === requestedJson) return undefined;
  return `${path.join('.')} ${storedJson.length + requestedJson.length > 400 ? 'differs' : `is ${storedJson} there, and ${requestedJson} here`}`;
}

/** Throws unless `requested` is the job that a folder's `completedRounds` rounds belong to. Only `rounds` may differ. */
export async function checkSameJob(
  { name, flag }: { name: string; flag: string },
  run: RunRecord,
  completedRounds: number,
  requested: ResolvedJob,
  inputs: RunRecord['inputs'],
) {
  const mismatchError = (reason: string) =>
    inputError(
      `${name} holds a different run: ${reason}. Choose another ${flag}${flag === '--out' ? ', or delete that folder' : ''}.`,
    );
  const { job, definition, plugins } = requested;
  const pickCodeNames = ({ method, verifier }: typeof job) => ({ method: method.name, verifier });
  const codeDifference = findFirstDifference(pickCodeNames(run.job as typeof job), pickCodeNames(job));
  if (codeDifference) throw mismatchError(codeDifference);
  if (run.methodVersion !== definition.version) {
    throw mismatchError(
      `it used version ${run.methodVersion} of "${definition.name}", and this is version ${definition.version}`,
    );
  }
  // Checking the stored job again gives it the defaults of keys that were added since it was stored.
  const stored = (await resolveJob(run.job, plugins)).job;
  const difference = findFirstDifference({ ...stored, rounds: job.rounds }, omitPaths(job));
  if (difference) throw mismatchError(difference);
  const changedInput = Object.keys({ ...run.inputs, ...inputs }).find((key) => run.inputs[key] !== inputs[key]);
  if (changedInput) throw mismatchError(`what it read from ${changedInput} is not what this command reads`);
  if (job.rounds < completedRounds)
    throw inputError(
      `${name} already holds ${completedRounds} rounds, so rounds cannot be ${job.rounds}. Choose another ${flag}.`,
    );
}
