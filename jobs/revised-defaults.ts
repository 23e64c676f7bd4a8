// A method's option schema keeps the defaults that it was released with, so that a stored job and a job from an older
// server mean what they always did. Better defaults are written into a new job before it is resolved.

import type { Plugin } from '../federation/contract.js';
import { isRecord } from '../shared/objects.js';
import type { RevisesDefaults } from '../shared/settings.js';
import { type ResolvedJob, resolveJob } from './resolve.js';

type Keys = Record<string, unknown>;

/** The keys of a choice that may be written as a bare name, as `true`, or not at all. */
function toKeys(written: unknown): Keys {
  if (isRecord(written)) return written;
  return typeof written === 'string' ? { name: written } : {};
}

/** `written` over `defaults`, key by key at every depth. */
function mergeKeys(defaults: Keys, written: Keys): Keys {
  const merged = { ...defaults };
  for (const [key, value] of Object.entries(written))
    merged[key] = isRecord(value) && isRecord(defaults[key]) ? mergeKeys(defaults[key], value) : value;
  return merged;
}

function revise(written: unknown, definition: RevisesDefaults | undefined): unknown {
  if (!definition?.revisedDefaults) return written;
  const keys = toKeys(written);
  return mergeKeys(definition.revisedDefaults(keys), keys);
}

/** The job as it was written, with the revised defaults of its method, its extensions and its ranking model. */
function applyRevisedDefaults(draft: Keys, { definition, extensions, ranker }: ResolvedJob): Keys {
  const method = { name: definition.name, ...toKeys(revise(draft.method, definition)) };
  const revisedExtensions = extensions
    .filter((extension) => extension.revisedDefaults)
    .map((extension) => [extension.name, revise(toKeys(method)[extension.name], extension)]);
  return {
    ...draft,
    method: { ...method, ...Object.fromEntries(revisedExtensions) },
    model: revise(draft.model, ranker),
  };
}

/** Resolves a job with the defaults that its `defaults` key asks for, which are the revised ones if it is silent. */
export async function resolveNewJob(draft: Keys, plugins?: readonly Plugin[]): Promise<ResolvedJob> {
  const first = await resolveJob(draft, plugins);
  const { job, definition, extensions, ranker } = first;
  if (job.defaults === 1 || ![definition, ...extensions, ranker].some((each) => each?.revisedDefaults)) return first;
  const revised = await resolveJob(applyRevisedDefaults(draft, first), plugins);
  const differs = JSON.stringify(revised.job) !== JSON.stringify(job);
  return differs && job.defaults === undefined ? { ...revised, withFirstDefaults: first } : revised;
}
