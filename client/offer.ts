import type { Dataset } from '../datasets/rows.js';
import { agree, type DataSchema } from '../datasets/schema.js';
import { type Described, describe } from '../datasets/statistics.js';
import { type Explanation, explain } from '../methods/aggregation/disclosure.js';
import type { Plugin } from '../methods/contract.js';
import { type Instance, instantiate } from '../methods/instance.js';
import { describesData, domainOf, type Job, readingOf, withoutPaths } from '../methods/job.js';
import { type CheckedJob, checkJob } from '../methods/registry.js';
import type { GetJobResponse } from '../protos/messages.js';
import { CoveyError, inputError, messageOf } from '../shared/errors.js';
import { RUN_ID } from '../shared/wire.js';
import { type AssetSource, fetchCheckpoints, fetchPool, fetchSupplies } from './assets.js';
import type { Participant } from './participant.js';
import { Declined, type Policy } from './policy.js';

export interface OfferOptions {
  /** Reads the data as the job asks. Called again only if the server's job changes. */
  prepare(job: Job, runId: string): Promise<{ participants: readonly Participant[]; description?: Described }>;
  readonly plugins?: readonly Plugin[];
  readonly policy?: Policy;
  /** Has the last word on a job, before anything about the data is sent. */
  approve?(proposal: Explanation & { runId: string; examples: number }): Promise<boolean>;
}

/** What a host knows of the server's run. It survives reconnecting. */
export interface Known {
  readonly runId: string;
  readonly jobJson: string;
  readonly checked: CheckedJob;
  /** If it does not wait on the sites' schema. */
  readonly instance?: Instance;
  readonly participants: ReadonlyMap<string, Participant>;
  readonly description?: Described;
}

/** Throws unless these clients can take part, and may. */
export async function checkFit(
  instance: Instance,
  { runId, participants }: Pick<Known, 'runId' | 'participants'>,
  policy?: Policy,
) {
  await policy?.checkInstance(instance, runId);
  for (const participant of participants.values()) participant.check(instance);
  return instance;
}

/** Until the run has its schema, a model can be sized only by the site's own. */
function likelySchema(job: Job, dataset: Dataset): DataSchema {
  const own = describe(dataset, { ...job.data, minCount: 1 });
  const { values } = own.statistics.labels;
  if (values.length === 1) values.push([values[0][0] === '0' ? '1' : '0', 0]);
  const schema = agree(own, readingOf(job));
  const network = 'network' in job.model && job.model.network;
  return network ? { ...schema, shape: network.input } : schema;
}

/**
 * Gets ready for the job that a server offers. Whatever paths it has are dropped, and it can name only code that this
 * process has.
 */
export async function takeUp(
  { runId, jobJson, manifests, poolJson }: GetJobResponse,
  options: OfferOptions,
  source: AssetSource,
): Promise<Known> {
  if (!RUN_ID.test(runId)) throw new CoveyError('failed', 'The server sent a malformed run id.');
  const offered = await checkJob(JSON.parse(jobJson), options.plugins).catch((error) => {
    throw inputError(
      `This client cannot run the server's job. It may need an upgrade or a --plugin. ${messageOf(error)}`,
    );
  });
  const job = withoutPaths(offered.job);
  const checked = { ...offered, job };
  options.policy?.checkJob(job);

  const prepared = await options.prepare(job, runId);
  const participants = new Map(prepared.participants.map((each) => [each.id, each]));
  const checkpoints = await fetchCheckpoints(
    job,
    manifests,
    prepared.participants.map(({ group }) => group),
    source,
  );
  const kind = domainOf(job);
  const pool = poolJson && kind === 'language' ? await fetchPool(poolJson, source) : undefined;
  const supplies = kind === 'ranking' ? await fetchSupplies(poolJson, source) : undefined;
  // Only a classifier needs an agreed schema, so any other record that does not fit is found before the server counts on this client.
  const instance =
    kind !== 'classifier'
      ? await checkFit(
          instantiate(checked, { kind }, { checkpoints, pool, supplies }),
          { runId, participants },
          options.policy,
        )
      : undefined;
  if (options.approve) {
    const [{ dataset }] = prepared.participants;
    const explanation = explain(instance ?? instantiate(checked, likelySchema(job, dataset as Dataset)));
    if (!(await options.approve({ ...explanation, runId, examples: dataset.train.labels.length })))
      throw new Declined('it was not approved');
  }
  return {
    runId,
    jobJson,
    checked,
    instance,
    participants,
    description: describesData(job) ? prepared.description : undefined,
  };
}
