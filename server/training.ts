import { cautionsAbout } from '../methods/aggregation/checks.js';
import type { Instance } from '../methods/instance.js';
import { cohortRules } from '../methods/job.js';
import { CoveyError, messageOf, packError } from '../shared/errors.js';
import { SeededRandom } from '../shared/random.js';
import { allFinite } from '../shared/tensor.js';
import { decodeTree, encodeTree, tensorsIn } from '../shared/tree.js';
import { drawCohort } from './rounds/cohort.js';
import type { RoundContext } from './rounds/context.js';
import { Journal } from './rounds/journal.js';
import { Round } from './rounds/round.js';
import type { Run } from './run.js';
import type { Checkpoint, OpenRound } from './storage/storage.js';
import { agreeOnSchema } from './survey.js';

function checkFinite(state: unknown): void {
  for (const [name, tensor] of Object.entries(tensorsIn(state))) {
    if (!allFinite(tensor))
      throw new CoveyError(
        'failed',
        `"${name}" came out as NaN or infinity, and was not saved. Try a lower learning rate.`,
      );
  }
}

const unusedIn = ({ schema, method }: Instance) =>
  ('unused' in schema && method.tasks.length > 0 ? (schema.unused ?? []) : []).map(
    (name) =>
      `The column "${name}" is left out, since no value recurs in enough rows of a site. See data.minCount and data.types.`,
  );

/** Why the run must end before this round, if it must. */
function overBudget(run: Run, { budget }: Instance, round: number): string | undefined {
  const account = run.last?.account;
  if (!account || !budget || budget.allows(account, 1)) return undefined;
  return `The run ends after round ${round - 1}, since one more would take epsilon past ${budget.options.epsilon}.`;
}

async function playRound(run: Run, context: RoundContext, number: number, state: unknown): Promise<Uint8Array> {
  const { folder, engine, openRound, signal, emit } = run.options;
  const { job, method, schema, budget } = context.instance;
  await run.gather(number);
  const started = performance.now();
  run.roster.enrol();
  run.inbox.timeline.open(number);
  const { present } = run.roster;
  const isBusy = run.buffer.assignments.length > 0;
  const idle = isBusy ? present.filter((client) => !run.buffer.assignmentOf(client)) : present;
  const open: OpenRound =
    openRound?.round === number && openRound.schema
      ? openRound
      : {
          round: number,
          schema,
          account: run.last?.account ?? budget?.open(),
          cohort: drawCohort(context.instance, number, idle),
          entries: {},
          charges: 0,
        };
  const journal = new Journal(folder, run.roster, open);

  const { round, next } = await engine.scope(async (compute) => {
    const random = new SeededRandom(job.seed, number, 'server');
    const round = new Round(context, {
      round: number,
      cohort: open.cohort,
      random,
      compute,
      journal,
      buffer: run.buffer,
    });
    const next = await method.round(state, round);
    checkFinite(next);
    const { account } = journal;
    const last = number === job.rounds || (account && !budget?.allows(account, 1));
    if (number % job.evaluate.every === 0 || last) await method.evaluate?.(next, round);
    return { round, next };
  }, signal);
  if (job.compression.name !== 'none') round.report({ bytesUp: round.traffic.bytesUp });
  if (budget && journal.account) round.report(budget.metricsOf(journal.account));

  const bytes = encodeTree(next);
  const stateDigest = await folder.blobs.put(bytes);
  const summary = {
    round: number,
    clients: round.contributors ?? 0,
    metrics: round.metrics,
    clientMetrics: Object.fromEntries(round.clientMetrics),
    seconds: Math.round(performance.now() - started) / 1000,
    ...round.traffic,
    refusals: run.inbox.timeline.refusals,
  };
  const checkpoint = {
    ...summary,
    schema,
    stateDigest,
    account: journal.account,
    timeline: run.inbox.timeline.close(),
  };
  await run.commit(checkpoint, round.stateIds, [...open.cohort, ...round.cohort]);
  emit({ event: 'round', ...summary });
  await folder.blobs.keepOnly([stateDigest]);
  return bytes;
}

/** Takes a run from its last committed round to its end. */
export async function train(
  run: Run,
): Promise<{ instance: Instance; state: unknown; checkpoint: Checkpoint; endedEarly?: string }> {
  const { checked, folder, notes, signal, emit } = run.options;
  const { job } = checked;
  const schema = run.schema ?? (await agreeOnSchema(run));
  const { instance, startingWeights, ...data } = run.options.build(schema);
  const context: RoundContext = { ...run.channel(), instance, quorum: cohortRules(job).quorum, ...data };

  // A round always starts from decoded bytes, so a run that was resumed cannot differ from one that was not.
  let bytes = run.last
    ? await folder.blobs.get(run.last.stateDigest)
    : encodeTree(
        await instance.method.initial({
          weights: await startingWeights(),
          random: new SeededRandom(job.seed, 'initial'),
        }),
      );
  const first = (run.last?.round ?? 0) + 1;
  const cautions = cautionsAbout(job, [...instance.routes.values()], instance.budget);
  for (const message of [...notes, ...unusedIn(instance), ...cautions])
    emit({ event: 'warning', round: first, message });
  let endedEarly: string | undefined;
  for (let round = first; round <= job.rounds; round++) {
    endedEarly = overBudget(run, instance, round);
    if (endedEarly) {
      emit({ event: 'warning', round, message: endedEarly });
      break;
    }
    try {
      bytes = await playRound(run, context, round, decodeTree(bytes));
    } catch (error) {
      signal.throwIfAborted();
      const code = packError(error).code === 'input' ? 'input' : 'failed';
      throw new CoveyError(code, `Round ${round} failed: ${messageOf(error)}`, { cause: error });
    }
  }
  return { instance, state: decodeTree(bytes), checkpoint: run.last as Checkpoint, endedEarly };
}
