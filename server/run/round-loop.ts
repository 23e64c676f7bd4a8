import { listUnusedColumnWarnings } from '../../datasets/column-warnings.js';
import { getJobAdapter } from '../../domains/index.js';
import type { Domain, Federation, Metrics } from '../../federation/contract.js';
import { hasSecretCohorts, resolveCohortRules } from '../../federation/job.js';
import { listPrivacyWarnings } from '../../federation/privacy/checks.js';
import type { MethodInstance } from '../../jobs/instance.js';
import { CoveyError, getErrorMessage, packError } from '../../shared/errors.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { SettingError } from '../../shared/settings.js';
import type { Tensors } from '../../shared/tensor/tensor.js';
import { decodeTree, encodeTree } from '../../shared/tensor/tree-codec.js';
import { checkFinite, explainDivergence, findDivergenceWarning } from '../rounds/divergence.js';
import { Round } from '../rounds/round.js';
import type { RoundAttempt } from '../rounds/round-attempt.js';
import type { RoundContext } from '../rounds/round-dependencies.js';
import { type DeclaredData, getKeptRound, type RoundCheckpoint, type RunMember } from '../storage/store-interfaces.js';
import { chooseMetric, findEarlyStopReason, findFewRowsWarning, updateBestRound } from './best-round.js';
import { readSiteWeights, takeModelFromSite } from './external-start.js';
import { isPruningDue, markAbsences, pruneRun } from './housekeeping.js';
import { RoundScheduler } from './round-scheduler.js';
import type { Run } from './run.js';
import { agreeOnSchema } from './schema-agreement.js';
import { waitForInterval } from './wait-for-clients.js';

export interface TrainingResult {
  readonly instance: MethodInstance;
  /** The method's state after the kept round. */
  readonly state: unknown;
  readonly checkpoint: RoundCheckpoint;
  /** Why the last round is not the job's last, if it is not. */
  readonly endedEarly?: string;
}

/** Takes a run from its last committed round to its end. */
export async function runRounds(run: Run): Promise<TrainingResult> {
  const { defaultsFallback } = run.settings;
  if (defaultsFallback) {
    await new RoundScheduler(run, 1).waitForOpening();
    await defaultsFallback.settle();
  }
  const { job, signal, emit } = run;
  const findSchema = getJobAdapter(job).isRunBySites ? takeModelFromSite : agreeOnSchema;
  const schema = run.schema ?? (await findSchema(run));
  const { instance, startingWeights, ...serverData } = run.inputs.buildMethod(schema);
  const context: RoundContext = { instance, ...serverData };

  // A round always starts from decoded bytes, so a run that was resumed cannot differ from one that was not.
  let stateBytes = run.last
    ? await run.folder.blobs.get(run.last.stateDigest)
    : await encodeInitialState(instance, (await readSiteWeights(run)) ?? (await startingWeights()));
  const firstRound = (run.last?.round ?? 0) + 1;
  for (const message of listWarnings(run, instance)) emit({ event: 'warning', round: firstRound, message });

  await run.latestModel.publish(instance, stateBytes);

  let endedEarly: string | undefined;
  let divergenceWarning: string | undefined;
  for (let round = firstRound; round <= job.rounds; round++) {
    endedEarly = findBudgetStopReason(run, instance, round) ?? findEarlyStopReason(job, run.last);
    if (endedEarly) {
      emit({ event: 'warning', round, message: endedEarly });
      break;
    }
    try {
      stateBytes = await runRound(run, context, round, stateBytes);
      await run.latestModel.publish(instance, stateBytes);
      if (isPruningDue(run, round)) await pruneRun(run, round);
    } catch (error) {
      signal.throwIfAborted();
      // The remedy is to correct the metric's name, and a stored secure sum of round 1 would outlast that.
      if (round === 1 && error instanceof SettingError && error.path.includes('earlyStopping'))
        run.record = { ...run.record, isDiscarded: true };
      const code = packError(error).code === 'input' ? 'input' : 'failed';
      throw new CoveyError(code, `Round ${round} failed: ${explainDivergence(job, getErrorMessage(error))}`, {
        cause: error,
      });
    }
    if (divergenceWarning) continue;
    divergenceWarning = findDivergenceWarning(job, run.last?.metrics ?? {});
    if (divergenceWarning) emit({ event: 'warning', round, message: divergenceWarning });
  }
  const checkpoint = run.last as RoundCheckpoint;
  if (checkpoint.kept) stateBytes = await run.folder.blobs.get(checkpoint.kept.stateDigest);
  return { instance, state: decodeTree(stateBytes), checkpoint, endedEarly };
}

type Evaluation = (federation: Federation<Domain>) => Promise<void> | undefined;

/** Scores the validation rows, if the job has any, and then the test rows. Returns the metrics of the former. */
async function evaluateRound(run: Run, round: Round, evaluate: Evaluation): Promise<Metrics | undefined> {
  const options = { failOnRefusals: run.settings.simulation !== undefined };
  const validation = run.job.data.validationFraction ? await round.validate(evaluate, options) : undefined;
  await round.evaluate(() => evaluate(round), options);
  if (!validation) return undefined;
  const { metrics, tables } = validation;
  round.report(metrics);
  if (Object.keys(metrics).length === 0)
    round.warn('No validation rows were scored. If the clients have too few rows, raise data.validationFraction.');
  const fewRowsWarning = run.job.train.earlyStopping && !run.last?.best && findFewRowsWarning(tables);
  if (fewRowsWarning) round.warn(fewRowsWarning);
  return metrics;
}

/** Only an evaluation shows which metrics a method has. One in round 1 finds a misspelt name before anything is committed. */
async function checkStoppingMetric(run: Run, round: Round, evaluate: Evaluation): Promise<void> {
  const { metrics } = await round.validate(evaluate, { failOnRefusals: false });
  if (Object.keys(metrics).length > 0) chooseMetric(run.job, metrics);
}

/** Has the method train and evaluate with one cohort. */
function attemptRound(run: Run, context: RoundContext, attempt: RoundAttempt, state: unknown) {
  const { job, method, accountant } = context.instance;
  const { dispatcher, journal } = attempt;
  return run.engine.scope(async (compute) => {
    const random = new SeededRandom(job.seed, dispatcher.round, 'server');
    const round = new Round(context, { ...attempt, random, compute, buffer: run.buffer });
    const nextState = await method.round(state, round);
    checkFinite(nextState);
    const isBudgetSpent = journal.account && !accountant?.allows(journal.account, 1);
    const isLastRound = round.round === job.rounds || isBudgetSpent;
    const isEvaluated = round.round % job.evaluate.every === 0 || isLastRound;
    const evaluate: Evaluation = (federation) => method.evaluate?.(nextState, federation);
    if (!isEvaluated && round.round === 1 && job.train.earlyStopping) await checkStoppingMetric(run, round, evaluate);
    const validation = isEvaluated ? await evaluateRound(run, round, evaluate) : undefined;
    return { round, nextState, validation, account: journal.account };
  }, run.signal);
}

/** Runs and commits one round, and returns the method's next state as it was stored. */
async function runRound(run: Run, context: RoundContext, roundNumber: number, state: Uint8Array): Promise<Uint8Array> {
  const { folder, timeline, reports, clock } = run;
  const { job, schema, accountant } = context.instance;
  await waitForInterval(run, roundNumber);
  const scheduler = new RoundScheduler(run, roundNumber, context.instance);
  let startMs: number | undefined;
  // Examples that a client gains after the draw may not be trained on, and so must still count as new.
  const dataAtDraw = new Map<string, DeclaredData | undefined>();
  const { round, nextState, validation, account } = await scheduler.attemptUntilDone((attempt) => {
    if (startMs === undefined) timeline.openRound(roundNumber);
    startMs ??= clock.nowMs();
    for (const client of attempt.cohort) dataAtDraw.set(client, reports.getDeclaredData(client));
    return attemptRound(run, context, attempt, decodeTree(state));
  });
  // The size of the replies would give away the size of a secret cohort.
  if (job.compression.name !== 'none' && !hasSecretCohorts(job)) round.report({ bytesUp: round.traffic.bytesUp });
  if (accountant && account) round.report(accountant.computeMetrics(account));

  const stateBytes = encodeTree(nextState);
  const stateDigest = await folder.blobs.put(stateBytes);
  const summary = {
    round: roundNumber,
    clients: round.contributors?.length ?? 0,
    metrics: round.metrics,
    clientMetrics: Object.fromEntries(round.clientMetrics),
    ...(round.tables && { tables: round.tables }),
    seconds: Math.round(clock.nowMs() - (startMs as number)) / 1000,
    ...round.traffic,
    refusals: timeline.refusals,
  };
  const bestRound = updateBestRound({ job, last: run.last, warn: round.warn }, { summary, stateDigest, validation });
  const checkpoint = { ...summary, ...bestRound, schema, stateDigest, account, timeline: timeline.closeRound() };
  const involvedClients = [...scheduler.drawn, ...(round.contributors ?? [])];
  const { best } = bestRound;
  const changes = listMemberChanges(run, round, { dataAtDraw, isBest: best?.round === roundNumber });
  await run.commit(checkpoint, changes, involvedClients);
  run.emit({ event: 'round', ...summary, ...(best && { best }) });
  await folder.blobs.keepOnly([stateDigest, getKeptRound(checkpoint).stateDigest]);
  return stateBytes;
}

/** What a round changes in its members' records: their private states, what they contributed, and who is away. */
function listMemberChanges(
  run: Run,
  round: Round,
  { dataAtDraw, isBest }: { dataAtDraw: ReadonlyMap<string, DeclaredData | undefined>; isBest: boolean },
) {
  const changes = new Map(isPruningDue(run, round.round) ? markAbsences(run, round.round) : []);
  const change = (client: string, fields: Partial<RunMember>) =>
    changes.set(client, { ...changes.get(client), ...fields });
  for (const [client, stateId] of round.stateIds) change(client, { stateId });
  for (const member of isBest ? run.roster.members.values() : []) {
    const stateId = round.stateIds.get(member.id) ?? member.stateId;
    if (stateId && stateId !== member.keptStateId) change(member.id, { keptStateId: stateId });
  }
  for (const client of round.contributors ?? []) {
    const data = dataAtDraw.get(client) ?? run.reports.getDeclaredData(client);
    const stored = run.roster.members.get(client);
    const contributions = (changes.get(client)?.contributions ?? stored?.contributions ?? 0) + 1;
    change(client, { data, contributions, absentSinceRound: undefined });
  }
  return changes;
}

async function encodeInitialState({ job, method }: MethodInstance, weights: Tensors): Promise<Uint8Array> {
  return encodeTree(await method.initial({ weights, random: new SeededRandom(job.seed, 'initial') }));
}

/** What the operator should know before the first round. */
function listWarnings(run: Run, { schema, method, pipelines, accountant }: MethodInstance): string[] {
  const columnWarnings = 'unused' in schema && method.tasks.length > 0 ? listUnusedColumnWarnings(schema) : [];
  const ignoresSchedule = run.settings.simulation && run.job.schedule;
  const scheduleWarnings = ignoresSchedule
    ? ['A simulation does not use "schedule", which is for a deployed server.']
    : [];
  const { positive, threshold } = run.job.evaluate;
  const ignoresThreshold = (positive ?? threshold) !== undefined && !method.tasks.some((task) => task.createPooledTask);
  const evaluationWarnings = ignoresThreshold
    ? ['evaluate.positive and evaluate.threshold are not used, since the method has no shared classifier to score.']
    : [];
  const { count, perRound } = resolveCohortRules(run.job);
  const validationWarnings =
    run.job.train.earlyStopping && perRound < count && !(run.settings.simulation?.validation && method.model)
      ? [
          'Each round is validated by its own clients, so early stopping compares scores from different clients. If that is too noisy, raise clients.perRound or train.earlyStopping.patience.',
        ]
      : [];
  return [
    ...run.inputs.notes,
    ...(run.settings.warnings ?? []),
    ...evaluationWarnings,
    ...validationWarnings,
    ...columnWarnings,
    ...scheduleWarnings,
    ...listPrivacyWarnings(run.job, [...pipelines.values()], accountant),
  ];
}

/** Why the privacy budget ends the run before this round, if it does. */
function findBudgetStopReason(run: Run, { accountant }: MethodInstance, round: number): string | undefined {
  const account = run.last?.account;
  if (!account || !accountant || accountant.allows(account, 1)) return undefined;
  return `The run ends after round ${round - 1}, since one more would take epsilon past ${accountant.options.epsilon}.`;
}
