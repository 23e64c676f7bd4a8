import { type Job, omitPaths } from '../../federation/job.js';
import { type ResolvedJob, resolveJob } from '../../jobs/resolve.js';
import { inputError } from '../../shared/errors.js';
import { isRecord } from '../../shared/objects.js';
import type { LeaderTerm, RunRecord } from '../storage/store-interfaces.js';
import type { RunInputs } from './inputs.js';

/** Values that are longer than this together are not quoted in a message. */
const MAX_QUOTED_LENGTH = 400;

function findFirstDifference(stored: unknown, requested: unknown, path: string[] = []): string | undefined {
  if (isRecord(stored) && isRecord(requested)) {
    const keys = new Set([...Object.keys(stored), ...Object.keys(requested)]);
    return [...keys].map((key) => findFirstDifference(stored[key], requested[key], [...path, key])).find(Boolean);
  }
  const storedJson = JSON.stringify(stored) ?? 'not set';
  const requestedJson = JSON.stringify(requested) ?? 'not set';
  if (storedJson === requestedJson) return undefined;
  if (storedJson.length + requestedJson.length > MAX_QUOTED_LENGTH) return `${path.join('.')} differs`;
  return `${path.join('.')} is ${storedJson} there, and ${requestedJson} here`;
}

/** Says where two jobs differ in anything but their paths, `schedule` and `rounds`, if they do. */
export const findJobDifference = (stored: Job, requested: Job) =>
  findFirstDifference({ ...omitPaths(stored), rounds: requested.rounds }, omitPaths(requested));

/** The requested job, with the first defaults in place of the revised ones if the stored job has those. */
export function matchStoredDefaults(stored: Job, requested: ResolvedJob): ResolvedJob {
  const first = requested.withFirstDefaults;
  const pickRevisable = (job: Job) => ({ method: job.method, model: requested.ranker && omitPaths(job).model });
  return first && !findFirstDifference(pickRevisable(stored), pickRevisable(first.job)) ? first : requested;
}

/** A later version may trace the same ONNX file to another network. The file's digest says whether the model is the same. */
const omitImportedNetwork = (job: Job): Job =>
  job.model.name === 'onnx' ? { ...job, model: { ...job.model, network: undefined } } : job;

/** Says how the stored run differs from the requested one in anything but `rounds`, if it does. */
export async function findMismatch(stored: RunRecord, { resolved, digests }: RunInputs): Promise<string | undefined> {
  const { job, definition, plugins } = resolved;
  // These come first, since the stored job can be resolved only with the plugins that it names.
  const pickPluginNames = ({ method, verifier }: Job) => ({ method: method.name, verifier });
  const pluginDifference = findFirstDifference(pickPluginNames(stored.job as Job), pickPluginNames(job));
  if (pluginDifference) return pluginDifference;
  if (stored.methodVersion !== definition.version)
    return `it used version ${stored.methodVersion} of "${definition.name}", and this is version ${definition.version}`;

  // Resolving the stored job again gives it the defaults of keys that were added since it was stored.
  const storedJob = (await resolveJob(stored.job, plugins)).job;
  const jobDifference = findJobDifference(omitImportedNetwork(storedJob), omitImportedNetwork(job));
  if (jobDifference) return jobDifference;
  const changedInput = Object.keys({ ...stored.inputs, ...digests }).find((key) => stored.inputs[key] !== digests[key]);
  return changedInput && `what it read from ${changedInput} is not what this command reads`;
}

interface RunLocation {
  readonly out: string;
  readonly term?: LeaderTerm;
  /** The job's name, in a queue. */
  readonly storedAs?: string;
}

function describeLocation({ out, term, storedAs }: RunLocation) {
  if (storedAs) return { place: `The job "${storedAs}"`, remedy: 'Submit it under another --name' };
  if (term) return { place: term.place.replace(/^the/, 'The'), remedy: 'Choose another --database' };
  return { place: out, remedy: 'Choose another --out, or delete that folder' };
}

/** Throws unless the requested job is the one that the stored rounds belong to. Only `rounds` may differ. */
export async function checkSameJob(
  stored: RunRecord,
  completedRounds: number,
  requested: RunInputs,
  location: RunLocation,
): Promise<void> {
  const { place, remedy } = describeLocation(location);
  const mismatch = await findMismatch(stored, requested);
  if (mismatch) throw inputError(`${place} holds a different run: ${mismatch}. ${remedy}.`);
  const { rounds } = requested.resolved.job;
  if (rounds < completedRounds)
    throw inputError(
      `${place} already holds ${completedRounds} rounds, so rounds cannot be ${rounds}. To end the run there, set rounds to ${completedRounds}.`,
    );
}
