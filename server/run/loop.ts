import { resolveCohortRules } from '../../federation/job.js';
import { listPrivacyWarnings } from '../../federation/privacy/checks.js';
import type { MethodInstance } from '../../jobs/instance.js';
import { CoveyError, getErrorMessage, packError } from '../../shared/errors.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { allFinite } from '../../shared/tensor/tensor.js';
import { collectTensors, decodeTree, encodeTree } from '../../shared/tensor/tree.js';
import { sampleCohort } from '../rounds/cohort.js';
import type { RoundContext } from '../rounds/context.js';
import { RoundJournal } from '../rounds/journal.js';
import { Round } from '../rounds/round.js';
import type { OpenRound, RoundCheckpoint } from '../storage/storage.js';
import type { Run } from './run.js';
import { agreeOnSchema } from './schema-agreement.js';

function checkFinite(state: unknown): void {
  for (const [name, tensor] of Object.entries(collectTensors(state))) {
    if (!allFinite(tensor))
      throw new CoveyError(
        'failed',
        `"${name}" came out as NaN or infinity, and was not saved. Try a lower learning rate.`,
      );
  }
}

const listUnusedColumnWarnings = ({ schema, method }: MethodInstance) =>
  ('unused' in schema && method.tasks.length > 0 ? (schema.unused ?? []) : []).map(
    (name) =>
      `The column "${name}" is left out, since no value recurs in enough rows of a site. See data.minCount and data.types.`,
  );

/** Why the run must end before this round, if it must. */
function findBudgetStopReason(run: Run, { accountant }: MethodInstance, round: number): string | undefined {
  const account = run.last?.account;
  if (!account || !accountant || accountant.allows(account, 1)) return undefined;
  return `The run ends after round ${round - 1}, since one more would take epsilon past ${accountant.options.epsilon}.`;
}

async function runRound(run: Run, context: RoundContext, roundNumber: number, state: unknown): Promise<Uint8Array> {
  const { folder, engine, openRound, signal, emit } = run.options;
  const { job, method, schema, accountant } = context.instance;
  await run.waitForClients(roundNumber);
  const startedAt = performance.now();
  run.roster.enrol();
  run.receiver.timeline.open(roundNumber);
  const { present } = run.roster;
  const isBusy = run.buffer.assignments.length > 0;
  const idle = isBusy ? present.filter((client) => !run.buffer.getAssignment(client)) : present;
  const open: OpenRound =
    openRound?.round === roundNumber && openRound.schema
      ? openRound
      : {
          round: roundNumber,
          schema,
          account: run.last?.account ?? accountant?.initialSpent(),
          cohort: sampleCohort(context.instance, roundNumber, idle),
          entries: {},
          charges: 0,
        };
  const journal = new RoundJournal(folder, run.roster, open);

  const { round, next } = await engine.scope(async (compute) => {
    const random = new SeededRandom(job.seed, roundNumber, 'server');
    const round = new Round(context, {
      round: roundNumber,
      cohort: open.cohort,
      random,
      compute,
      journal,
      buffer: run.buffer,
    });
    const next = await method.round(state, round);
    checkFinite(next);
    const { account } = journal;
    const isLastRound = roundNumber === job.rounds || (account && !accountant?.allows(account, 1));
    if (roundNumber % job.evaluate.every === 0 || isLastRound) await method.evaluate?.(next, round);
    return { round, next };
  }, signal);
  if (job.compression.name !== 'none') round.report({ bytesUp: round.traffic.bytesUp });
  if (accountant && journal.account) round.report(accountant.computeMetrics(journal.account));

  const stateBytes = encodeTree(next);
  const stateDigest = await folder.blobs.put(stateBytes);
  const summary = {
    round: roundNumber,
    clients: round.contributors ?? 0,
    metrics: round.metrics,
    clientMetrics: Object.fromEntries(round.clientMetrics),
    seconds: Math.round(performance.now() - startedAt) / 1000,
    ...round.traffic,
    refusals: run.receiver.timeline.refusals,
  };
  const checkpoint = {
    ...summary,
    schema,
    stateDigest,
    account: journal.account,
    timeline: run.receiver.timeline.close(),
  };
  await run.commit(checkpoint, round.stateIds, [...open.cohort, ...round.cohort]);
  emit({ event: 'round', ...summary });
  await folder.blobs.keepOnly([stateDigest]);
  return stateBytes;
}

/** Takes a run from its last committed round to its end. */
export async function runRounds(
  run: Run,
): Promise<{ instance: MethodInstance; state: unknown; checkpoint: RoundCheckpoint; endedEarly?: string }> {
  const { checked, folder, notes, signal, emit } = run.options;
  const { job } = checked;
  const schema = run.schema ?? (await agreeOnSchema(run));
  const { instance, startingWeights, ...data } = run.options.build(schema);
  const context: RoundContext = {
    ...run.createDispatchContext(),
    instance,
    quorum: resolveCohortRules(job).quorum,
    ...data,
  };

  // A round always starts from decoded bytes, so a run that was resumed cannot differ from one that was not.
  let stateBytes = run.last
    ? await folder.blobs.get(run.last.stateDigest)
    : encodeTree(
        await instance.method.initial({
          weights: await startingWeights(),
          random: new SeededRandom(job.seed, 'initial'),
        }),
      );
  const firstRound = (run.last?.round ?? 0) + 1;
  const privacyWarnings = listPrivacyWarnings(job, [...instance.pipelines.values()], instance.accountant);
  for (const message of [...notes, ...listUnusedColumnWarnings(instance), ...privacyWarnings])
    emit({ event: 'warning', round: firstRound, message });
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
