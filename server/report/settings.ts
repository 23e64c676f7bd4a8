import { basename, isAbsolute } from 'node:path';
import { getJobAdapter } from '../../domains/index.js';
import type { Settings } from '../../federation/final-report.js';
import { type Job, omitPaths } from '../../federation/job.js';
import { isEndless } from '../../federation/schedule.js';
import { formatBytes } from '../../shared/format.js';
import { isRecord } from '../../shared/objects.js';

/** The server fills these in from a model's files. Nobody writes them, and they can be very long. */
const DERIVED_KEYS = ['network', 'checkpoint'];
const MAX_VALUE_LENGTH = 1000;
/** Sites that run a model with their own code do not read these, so their defaults would only mislead. */
const DECIDED_BY_SITES = /^(data\.|train\.|sampling\.|verifier$|evaluate\.(?!every))/;

function flatten(key: string, value: unknown): [string, string][] {
  if (value === undefined) return [];
  const hasParts = isRecord(value) || (Array.isArray(value) && value.some(isRecord));
  if (hasParts)
    return Object.entries(value).flatMap(([name, part]) =>
      DERIVED_KEYS.includes(name) ? [] : flatten(key ? `${key}.${name}` : name, part),
    );
  const text = typeof value === 'string' ? value : JSON.stringify(value);
  return [[key, text.length > MAX_VALUE_LENGTH ? `(${formatBytes(text.length)}, not shown)` : text]];
}

/** The job with its defaults filled in. It names no folder and no data source, whose location may hold a password. */
export function listSettings(job: Job): Settings {
  const sent = omitPaths(job);
  const { from } = job.model as { from?: string };
  const shown = {
    ...sent,
    rounds: isEndless(job.rounds) ? 'forever' : job.rounds,
    model: { ...sent.model, from: from && isAbsolute(from) ? basename(from) : from },
    schedule: job.schedule,
  };
  const settings = flatten('', shown);
  const { isRunBySites } = getJobAdapter(job);
  return Object.fromEntries(isRunBySites ? settings.filter(([key]) => !DECIDED_BY_SITES.test(key)) : settings);
}
