import { readPolicyFile } from '../../client/node/policy-file.js';
import { SitePolicy } from '../../client/policy/policy.js';
import { isDataAtHand } from '../../datasets/node/at-hand.js';
import type { Dataset } from '../../datasets/rows.js';
import type { ResolvedJob } from '../../domains/adapter.js';
import { getJobAdapter, listSiteWarnings, sharesDataStatistics } from '../../domains/index.js';
import { getReadOptions, type Job, resolveCohortRules } from '../../federation/job.js';
import { listPrivacyWarnings } from '../../federation/privacy/checks.js';
import { explainPrivacy, type FieldDisclosure, type PrivacyExplanation } from '../../federation/privacy/disclosure.js';
import { formatRoundCount } from '../../federation/schedule.js';
import { encodeExamples, type MethodInstance } from '../../jobs/instance.js';
import { loadLocalData } from '../../jobs/node/inputs.js';
import { readJobFile } from '../../jobs/node/job-file.js';
import { loadPlugins } from '../../jobs/node/plugins.js';
import { previewJob } from '../../jobs/node/preview.js';
import { resolveWrittenJob } from '../../jobs/node/resolve.js';
import { formatBytes, pluralize } from '../../shared/format.js';
import { computePopulationStatistics, loadPopulation, withClientCount } from '../../simulations/client-datasets.js';
import { formatColumnDisclosures, listColumnDisclosures } from '../data-disclosure.js';
import type { JobFlags } from '../flags.js';
import { formatTable } from '../format.js';
import type { Output } from '../output.js';
import { showTransfer } from '../progress.js';

const VISIBILITY_LABELS = {
  nothing: 'nothing: it is withheld',
  sum: 'only the sum over clients',
  own: "this client's own",
};

function formatDisclosureRow(
  { task, field, kind, values, bytes, atMost, seen, noised, compression }: FieldDisclosure,
  hasDpSgd: boolean,
): string[] {
  return [
    `${task}/${field}`,
    kind === 'tensors' && values ? `tensors, ${pluralize(values, 'value')}` : kind,
    bytes ? `${atMost ? 'up to ' : ''}${formatBytes(bytes)}${compression ? ` as ${compression}` : ''}` : '-',
    VISIBILITY_LABELS[seen] +
      (noised ? ', clipped' : '') +
      (hasDpSgd && seen !== 'nothing' ? ", with the site's noise" : ''),
  ];
}

function describeDp(dp: PrivacyExplanation['dp']): string[] {
  if (!dp) return ['Differential privacy: off. The trained model may give away some of the data.'];
  const { unit, sampleRate, stepsPerRound = 0, clipNorm } = dp;
  const budget = `epsilon ${dp.epsilon.toFixed(2)} at delta ${dp.delta}, with a noise multiplier of ${dp.noiseMultiplier.toPrecision(3)}`;
  if (!unit)
    return [`Differential privacy: ${budget}. The server adds the noise, so this does not hold against the server.`];
  return [
    `Differential privacy for each ${unit}: ${budget}. The site adds the noise and keeps the account, so this holds against the server.`,
    `A round is ${pluralize(stepsPerRound, 'step')} of DP-SGD. Each draws every ${unit} with probability ${sampleRate}, and clips its gradient to ${clipNorm}.`,
    'Withheld: the number of rows, losses and scores. A site holds no rows out for testing.',
    `Not covered: whether a site joins, which it cannot with a cell that does not fit the job; what it tells while it is connected; how long it trains, which shows roughly how many rows it has; and the same ${unit} at other sites, whose epsilons add up.`,
  ];
}

function describeProtections(explanation: PrivacyExplanation): string[] {
  const { statistics, reveals, testSums, secureAggregation: plan, dp } = explanation;
  return [
    statistics
      ? `On joining: its name and its columns' names. Before round 1: its number of rows and its labels, and each column's mean and deviation or its common values. The server sees ${plan ? 'only their sum over clients' : 'these'}.`
      : 'On joining: its name, and no statistics of its data.',
    'While it is connected: whether its data has changed, whether some rows do not fit the run, and whether it has lost its state.',
    ...(dp
      ? []
      : [
          `With each reply goes its weight, usually its number of rows${plan ? ', which is masked along with the reply' : ''}.`,
        ]),
    ...(reveals ? [reveals] : []),
    ...(testSums ? [testSums] : []),
    '',
    'In transit: TLS, unless the server is on loopback or has --plaintext.',
    plan
      ? `Secure aggregation: each client also sends keys and shares of them. It masks with ${plan.neighbours} others, ${plan.threshold} shares open a secret, and no sum is of fewer than ${plan.survivors} of a full round's clients.`
      : 'Secure aggregation: off.',
    ...describeDp(dp),
  ];
}

/** What `simulate` would make of a job. Nothing, unless all of the job's data is on this machine. */
async function planSimulation({ job, definition: { pooled = false }, plugins }: ResolvedJob) {
  const sources = [job.data, ...(job.clients.groups ?? []).flatMap(({ data }) => data ?? [])];
  if (!sources.every(({ path, generate }) => generate || isDataAtHand(path))) return undefined;
  const population = await loadPopulation(job, { pooled, plugins });
  const simulatedJob = withClientCount(job, population, pooled);
  return {
    job: simulatedJob,
    data: { clientStatistics: computePopulationStatistics(simulatedJob, population), test: population.whole.test },
  };
}

function describeRun(job: Job, simulated: boolean): string {
  const { count, perRound } = resolveCohortRules(job);
  const clients = `${pluralize(count, 'client')}${perRound < count ? `, ${perRound} a round` : ''}`;
  return simulated
    ? `A simulation of this job has ${clients}, split by ${job.data.partition.name}.`
    : `A deployment of this job has ${clients}.`;
}

/** Reads a site's table or images as its client would. Nothing for other kinds of model, whose sites describe no data. */
async function explainSiteData(resolved: ResolvedJob, path: string, policy: SitePolicy | undefined) {
  const { job } = resolved;
  if (!getJobAdapter(job).computeStatistics) return undefined;
  const data = (await loadLocalData(resolved, { path })) as Dataset;
  policy?.checkRows(data.train);
  const columns = listColumnDisclosures(data, getReadOptions(job), sharesDataStatistics(job));
  return { rows: data.train.labels.length, columns, warnings: listSiteWarnings(job, data) };
}

/** Throws unless a client could train on these records, for a kind of model whose sites describe no data. */
async function checkSiteRecords(resolved: ResolvedJob, instance: MethodInstance, path: string) {
  const data = await loadLocalData(resolved, { path });
  const checkFor = (model: MethodInstance['model']) => {
    for (const rows of [data.train, data.test]) if (rows) encodeExamples(instance, rows, [model]);
    return getJobAdapter(instance.job).listDataWarnings?.(data.train, model) ?? [];
  };
  // A site is in one group, so it is enough that one group's model takes its data.
  const errors: unknown[] = [];
  for (const model of instance.groups.size > 0 ? instance.groups.values() : [instance.model]) {
    try {
      return {
        rows: data.train.labels.length,
        warnings: [...listSiteWarnings(instance.job, data), ...checkFor(model)],
      };
    } catch (error) {
      errors.push(error);
    }
  }
  throw errors[0];
}

export async function run(
  output: Output,
  path: string,
  flags: JobFlags & { data?: string; policy?: string },
): Promise<void> {
  const { written, locate } = await readJobFile(path, flags.set ?? [], 'deployment');
  const rules = flags.policy === undefined ? undefined : await readPolicyFile(flags.policy);
  const policy = rules && new SitePolicy(rules, { read: async () => ({}), write: async () => {} });
  try {
    const offered = await resolveWrittenJob(written, await loadPlugins(flags.plugin));
    const isSite = policy && flags.data !== undefined;
    // A site's file is read as its policy allows, which is no use for a job that needs more.
    if (isSite) policy.checkColumns(offered.job);
    const resolved = isSite ? { ...offered, job: policy.restrictColumns(offered.job) } : offered;
    const site = flags.data === undefined ? undefined : await explainSiteData(resolved, flags.data, policy);
    const simulation = flags.data === undefined ? await planSimulation(resolved) : undefined;
    const { instance, standIn, standInNote } = await previewJob(
      { ...resolved, job: simulation?.job ?? resolved.job },
      {
        data: simulation?.data ?? { path: flags.data },
        onTransfer: (event) => showTransfer(output, event),
      },
    );
    const records =
      flags.data === undefined || site ? undefined : await checkSiteRecords(resolved, instance, flags.data);
    const { job, pipelines, accountant } = instance;
    const explanation = explainPrivacy(instance);
    const cautions = listPrivacyWarnings(job, [...pipelines.values()], accountant);
    const simulated = simulation !== undefined;
    const { count: clients, perRound } = resolveCohortRules(job);
    output.record({
      event: 'explanation',
      ...explanation,
      simulated,
      clients,
      perRound,
      standIn,
      cautions,
      data: site ?? records,
    });

    output.print(describeRun(job, simulated));
    output.print(
      `In each of ${formatRoundCount(job.rounds)} of ${job.method.name} that it is drawn for, a client may send this and nothing else:\n`,
    );
    output.print(
      `${formatTable([['field', 'kind', 'size', 'the server sees'], ...explanation.fields.map((field) => formatDisclosureRow(field, Boolean(explanation.dp?.unit)))], 'left')}\n`,
    );
    if (standIn)
      output.print(
        standInNote ??
          `No data is at hand, so sizes are for a stand-in: ${resolved.definition.predictor ? 'a table of 10 numbers and 2 classes' : '28 x 28 images of 10 classes'}. Give your own with --data.`,
      );
    for (const line of [...describeProtections(explanation), ...cautions]) output.print(line);
    if (site) {
      output.print(
        `\nOf this data, with its ${pluralize(site.rows, 'row')}:\n\n${formatColumnDisclosures(site.columns)}\n`,
      );
    }
    if (records) output.print(`\nA client can train on this data, with its ${pluralize(records.rows, 'record')}.`);
    for (const message of (site ?? records)?.warnings ?? []) output.log(`Warning: ${message}`);
    if (!policy) return;
    policy.checkJob(job);
    await policy.checkInstance(instance, '');
    output.print(`${flags.policy} allows this job${rules?.budget ? ', if none of its budget has been spent' : ''}.`);
  } catch (error) {
    throw locate(error);
  }
}
