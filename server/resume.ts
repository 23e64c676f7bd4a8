import { withoutPaths } from '../methods/job.js';
import { type CheckedJob, checkJob } from '../methods/registry.js';
import { inputError } from '../shared/errors.js';
import { isRecord } from '../shared/records.js';
import type { RunRecord } from './storage/storage.js';

function firstDifference(stored: unknown, given: unknown, path: string[] = []): string | undefined {
  if (isRecord(stored) && isRecord(given)) {
    const keys = new Set([...Object.keys(stored), ...Object.keys(given)]);
    return [...keys].map((key) => firstDifference(stored[key], given[key], [...path, key])).find(Boolean);
  }
  const [there, here] = [stored, given].map((value) => JSON.stringify(value) ?? 'not set');
  if (there === here) return undefined;
  return `${path.join('.')} ${there.length + here.length > 400 ? 'differs' : `is ${there} there, and ${here} here`}`;
}

/** Throws unless `given` is the job that a folder's `done` rounds belong to. Only `rounds` may differ. */
export async function checkSameJob(
  { name, flag }: { name: string; flag: string },
  run: RunRecord,
  done: number,
  given: CheckedJob,
  inputs: RunRecord['inputs'],
) {
  const refuse = (why: string) =>
    inputError(
      `${name} holds a different run: ${why}. Choose another ${flag}${flag === '--out' ? ', or delete that folder' : ''}.`,
    );
  const { job, definition, verifier, ownModels } = given;
  const codeOf = ({ method, verifier }: typeof job) => ({ method: method.name, verifier });
  const otherCode = firstDifference(codeOf(run.job as typeof job), codeOf(job));
  if (otherCode) throw refuse(otherCode);
  if (run.methodVersion !== definition.version) {
    throw refuse(
      `it used version ${run.methodVersion} of "${definition.name}", and this is version ${definition.version}`,
    );
  }
  // Checking the stored job again gives it the defaults of keys that were added since it was stored.
  const stored = (await checkJob(run.job, [definition, verifier, ...ownModels])).job;
  const difference = firstDifference({ ...stored, rounds: job.rounds }, withoutPaths(job));
  if (difference) throw refuse(difference);
  const changed = Object.keys({ ...run.inputs, ...inputs }).find((key) => run.inputs[key] !== inputs[key]);
  if (changed) throw refuse(`what it read from ${changed} is not what this command reads`);
  if (job.rounds < done)
    throw inputError(
      `${name} already holds ${done} rounds, so rounds cannot be ${job.rounds}. Choose another ${flag}.`,
    );
}
