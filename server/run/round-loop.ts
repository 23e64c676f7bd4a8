import { resolveCohortRules } from '../../federation/job.js';
import { listPrivacyWarnings } from '../../federation/privacy/checks.js';
import type { MethodInstance } from '../../jobs/instance.js';
import { CoveyError, getErrorMessage, packError } from '../../shared/errors.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { allFinite, type Tensors } from '../../shared/tensor/tensor.js';
import { collectTensors, decodeTree, encodeTree } from '../../shared/tensor/tree-codec.js';
import { sampleCohort } from '../rounds/cohort.js';
import { Round } from '../rounds/round.js';
import type { RoundContext } from '../rounds/round-dependencies.js';
import { RoundJournal } from '../rounds/round-journal.js';
import type { OpenRound, RoundCheckpoint } from '../storage/store-interfaces.js';
import type { Run } from './run.js';
import { agreeOnSchema } from './schema-agreement.js';
import { waitForClients } from './wait-for-clients.js';

export interface TrainingResult {
  readonly instance: MethodInstance;
  /** The method's state after the last round. */
  readonly state: unknown;
  readonly checkpoint: RoundCheckpoint;
  /** Why the last round is not the job's last, if it is not. */
  readonly endedEarly?: string;
}

/** Takes a run from its last committed round to its end. */
export async function runRounds(run: Run): Promise<TrainingResult> {
  const { job, signal, emit } = run;
  const schema = run.schema ?? (await agreeOnSchema(run));
  const { instance, startingWeights, ...serverData } = run.inputs.buildMethod(schema);
  const { quorum } = resolveCohortRules(job);
  const context: RoundContext = { ...run.createDispatchContext(), instance, quorum, ...serverData };

  // A round always starts from decoded bytes, so a run that was resumed cannot differ from one that was not.
  let stateBytes = run.last
    ? await run.folder.blobs.get(run.last.stateDigest)
    : await encodeInitialState(instance, await startingWeights());
  const firstRound = (run.last?.round ?? 0) + 1;
  for (const message of listWarnings(run, instance)) emit({ event: 'warning', round: firstRound, message });

  let endedEarly: string | undefined;
  for (let round = firstRound; round <= job.rounds; round++) {
    endedEarly = findBudgetStopReason(run, instance, round);
    if (endedEarly) {
      emit({ event: 'warning', round, message: endedEarly });
      break;
    }
    try {
      stateBytes = await runRound(run, context, round, decodeTree(stateBytes));
    } catch (error) {
      signal.throwIfAborted();
      const code = packError(error).code === 'input' ? 'input' : 'failed';
      throw new CoveyError(code, `Round ${round} failed: ${getErrorMessage(error)}`, { cause: error });
    }
  }
  return { instance, state: decodeTree(stateBytes), checkpoint: run.last as RoundCheckpoint, endedEarly };
}

/** Runs and commits one round, and returns the method's next state as it was stored. */
async function runRound(run: Run, context: RoundContext, roundNumber: number, state: unknown): Promise<Uint8Array> {
  const { folder, roster, timeline, buffer, clock } = run;
  const { job, method, schema, accountant } = context.instance;
  await waitForClients(run, roundNumber);
  const startMs = clock.nowMs();
  roster.enrol();
  timeline.openRound(roundNumber);
  const openRound = resumeOrOpenRound(run, context.instance, roundNumber);
  const { cohort } = openRound;
  const journal = new RoundJournal(folder, roster, openRound);

  const { round, nextState } = await run.engine.scope(async (compute) => {
    const random = new SeededRandom(job.seed, roundNumber, 'server');
    const round = new Round(context, { round: roundNumber, cohort, random, compute, journal, buffer });
    const nextState = await method.round(state, round);
    checkFinite(nextState);
    const isBudgetSpent = journal.account && !accountant?.allows(journal.account, 1);
    const isLastRound = roundNumber === job.rounds || isBudgetSpent;
    if (roundNumber % job.evaluate.every === 0 || isLastRound) await method.evaluate?.(nextState, round);
    return { round, nextState };
  }, run.signal);
  const { account } = journal;
  if (job.compression.name !== 'none') round.report({ bytesUp: round.traffic.bytesUp });
  if (accountant && account) round.report(accountant.computeMetrics(account));

  const stateBytes = encodeTree(nextState);
  const stateDigest = await folder.blobs.put(stateBytes);
  const summary = {
    round: roundNumber,
    clients: round.contributorCount ?? 0,
    metrics: round.metrics,
    clientMetrics: Object.fromEntries(round.clientMetrics),
    seconds: Math.round(clock.nowMs() - startMs) / 1000,
    ...round.traffic,
    refusals: timeline.refusals,
  };
  const checkpoint = { ...summary, schema, stateDigest, account, timeline: timeline.closeRound() };
  await run.commit(checkpoint, round.stateIds, [...cohort, ...round.cohort]);
  run.emit({ event: 'round', ...summary });
  await folder.blobs.keepOnly([stateDigest]);
  return stateBytes;
}

/** A round that was interrupted after a secure or noised sum keeps its cohort. Any other draws one. */
function resumeOrOpenRound(run: Run, instance: MethodInstance, round: number): OpenRound {
  const { openRound } = run.stored;
  if (openRound?.round === round && openRound.schema) return openRound;
  const { present } = run.roster;
  const hasBusyClients = run.buffer.assignments.length > 0;
  const idle = hasBusyClients ? present.filter((client) => !run.buffer.getAssignment(client)) : present;
  return {
    round,
    schema: instance.schema,
    account: run.last?.account ?? instance.accountant?.initialSpent(),
    cohort: sampleCohort(instance, round, idle),
    entries: {},
    charges: 0,
  };
}

async function encodeInitialState({ job, method }: MethodInstance, weights: Tensors): Promise<Uint8Array> {
  return encodeTree(await method.initial({ weights, random: new SeededRandom(job.seed, 'initial') }));
}

function checkFinite(state: unknown): void {
  for (const [name, tensor] of Object.entries(collectTensors(state))) {
    if (!allFinite(tensor))
      throw new CoveyError(
        'failed',
        `"${name}" came out as NaN or infinity, and was not saved. Try a lower learning rate.`,
      );
  }
}

/** What the operator should know before the first round. */
function listWarnings(run: Run, { schema, method, pipelines, accountant }: MethodInstance): string[] {
  const unusedColumns = 'unused' in schema && method.tasks.length > 0 ? (schema.unused ?? []) : [];
  const columnWarnings = unusedColumns.map(
    (name) =>
      `The column "${name}" is left out, since no value recurs in enough rows of a site. See data.minCount and data.types.`,
  );
  return [...run.inputs.notes, ...columnWarnings, ...listPrivacyWarnings(run.job, [...pipelines.values()], accountant)];
}

/** Why the privacy budget ends the run before this round, if it does. */
function findBudgetStopReason(run: Run, { accountant }: MethodInstance, round: number): string | undefined {
  const account = run.last?.account;
  if (!account || !accountant || accountant.allows(account, 1)) return undefined;
  return `The run ends after round ${round - 1}, since one more would take epsilon past ${accountant.options.epsilon}.`;
}
