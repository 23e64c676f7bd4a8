import type { Job } from '../../federation/job.js';
import type { Engine } from '../../kernels/engine.js';
import { RELEASE_SETTINGS } from '../../kernels/engine-settings.js';
import { listEngineWarnings } from '../../kernels/engine-warnings.js';
import { type ClientStorage, openRunStore, readEngineRecord, readLastRun } from '../state/storage.js';

interface SiteRun {
  readonly job: Job;
  readonly runId: string;
  readonly storage: ClientStorage;
}

async function hasJoinedBefore({ storage, runId }: SiteRun): Promise<boolean> {
  return (await readLastRun(storage))?.runId === runId || (await openRunStore(storage, runId).list()).length > 0;
}

/** Gives a site's engine the settings with which the site began this run, if it has. Returns the warnings for its operator. */
export async function setUpEngine(engine: Engine, run: SiteRun): Promise<string[]> {
  const f16 = run.job.arithmetic === 'f16';
  const recorded = await readEngineRecord(run.storage, run.runId);
  const defaults = recorded ?? ((await hasJoinedBefore(run)) ? RELEASE_SETTINGS : undefined);
  await engine.configure({ f16, defaults });
  return listEngineWarnings(engine, { f16, recorded });
}
