import { type Account, type Budget, charged } from '../../methods/aggregation/budget.js';
import type { FixedPoint } from '../../methods/aggregation/fixed-point.js';
import type { SecureOptions } from '../../methods/aggregation/options.js';
import { robustTotals } from '../../methods/aggregation/robust.js';
import type { Route } from '../../methods/aggregation/route.js';
import { type Total, valuesOf } from '../../methods/aggregation/totals.js';
import type { AskOptions } from '../../methods/contract.js';
import { CoveyError } from '../../shared/errors.js';
import type { Fields, Values } from '../../shared/fields.js';
import { SecretRandom } from '../../shared/secret-random.js';
import { advance, type Collector, type CollectorContext } from '../../shared/secure/collector.js';
import { stagesFor } from '../../shared/secure/messages.js';
import { MIN_SUMMANDS } from '../../shared/secure/plan.js';
import { loadSodium } from '../../shared/sodium.js';
import { decodeReply } from '../../shared/wire.js';
import type { Accepted, Asker, Poll } from './asker.js';
import type { Entry, Journal } from './journal.js';
import { maxSumBytes, Sum } from './sum.js';

/** One call of `sum` or `mean`. */
export interface Summing {
  readonly how: 'sum' | 'mean';
  readonly route: Route;
  readonly poll: Omit<Poll, 'take'>;
  readonly check?: AskOptions['check'];
  readonly budget?: Budget;
  readonly asker: Asker;
  readonly journal: Journal;
}

interface Gathered {
  readonly totals: readonly Total[];
  readonly accepted: readonly Accepted[];
  /** Values that were too large for a secure sum. */
  readonly clipped?: number;
  /** To call when the totals have been read. */
  done?(): void;
}

async function inTheClear({ route, poll, check, asker }: Summing): Promise<Gathered> {
  const { fields, rule, mechanism } = route;
  const sum = new Sum(fields);
  const replies = new Map<string, Values<Fields>>();
  const take: Poll['take'] = (bytes, client) => {
    const reply = route.receive(bytes);
    // Privacy does not rest on the client's having clipped.
    const bounded = mechanism?.clip(reply, poll.clipNorm as number) ?? reply;
    check?.(mechanism?.restore(reply.values) ?? reply.values, client);
    if (rule) replies.set(client, reply.values);
    else sum.add(bounded);
  };
  // Whatever must see each reply keeps a relay from adding them up.
  const merging = rule || check || mechanism ? undefined : { maxBytes: maxSumBytes(fields), take: sum.merge.bind(sum) };
  const accepted =
    poll.members.length > 0 ? await asker.poll({ ...poll, take, merging, borrows: !rule && !check }) : [];
  const inOrder = () => accepted.map(({ client }) => replies.get(client) as Values<Fields>);
  return { accepted, totals: rule ? robustTotals(rule, fields, inOrder()) : sum.totals, done: () => sum.free() };
}

/** Clients train first, and then the quick stages follow, so that few drop out between them. */
async function masked(
  { route, poll, asker, journal }: Summing,
  masking: FixedPoint,
  earlier?: Entry,
): Promise<Gathered> {
  const { task, turn, members, quorum } = poll;
  if (!earlier && members.length < MIN_SUMMANDS)
    throw new CoveyError(
      'failed',
      `"${task}" has ${members.length} clients left, and a secure sum needs ${MIN_SUMMANDS}.`,
    );
  const stages = stagesFor(masking);
  const context: CollectorContext = {
    sodium: await loadSodium(),
    threats: asker.context.job.privacy.secureAggregation as SecureOptions,
    shape: masking,
    quorum,
    async poll({ request: values, take, ...polling }) {
      const { request: fields, reply } = stages[polling.stage];
      const answered = await asker.poll({
        ...polling,
        ...{ task, turn, fields, values, reply },
        take: (bytes, client) => take(decodeReply(reply, bytes).values as Parameters<typeof take>[0], client),
      });
      return answered.map(({ client }) => client);
    },
  };

  let accepted =
    earlier?.accepted ??
    (await asker.poll({ ...poll, quorum: Math.max(quorum, MIN_SUMMANDS), take: (bytes) => void route.receive(bytes) }));
  let state: Collector = earlier?.sealed ?? {
    stage: 'keys',
    held: Object.fromEntries(accepted.map(({ client, id }) => [client, id])),
  };
  while (state.stage !== 'done') {
    state = await advance(context, state);
    if (state.stage !== 'unmask') continue;
    const survivors = new Set(state.survivors);
    accepted = accepted.filter(({ client }) => survivors.has(client));
    await journal.write(turn, { task, accepted, sealed: state });
  }
  return { accepted, ...masking.decode(state.sum) };
}

async function release(summing: Summing, earlier?: Entry): Promise<Entry & Required<Pick<Entry, 'released'>>> {
  const { how, route, journal } = summing;
  const { task, turn } = summing.poll;
  const { mechanism, masking } = route;
  if (!mechanism) {
    const {
      totals,
      accepted,
      clipped = 0,
      done,
    } = await (masking ? masked(summing, masking, earlier) : inTheClear(summing));
    const entry = { task, accepted, released: { values: valuesOf(route.fields, totals, how), clipped } };
    done?.();
    if (masking) await journal.write(turn, entry);
    return entry;
  }

  const budget = summing.budget as Budget;
  const account = charged(journal.account as Account, journal.charges);
  if (!budget.allows(account))
    throw new CoveyError('failed', `one more sum of "${task}" would pass privacy.dp.epsilon.`);
  const clipNorm = account.clipNorms[task] ?? budget.options.clipNorm;
  const clipping = { ...summing, poll: { ...summing.poll, clipNorm } };
  const { totals, accepted, done } = await (masking ? masked(clipping, masking, earlier) : inTheClear(clipping));
  const dose = {
    clipNorm,
    noiseMultiplier: account.noiseMultiplier,
    expected: budget.expected,
    random: new SecretRandom(),
  };
  const noised = mechanism.release(totals, how, dose);
  done?.();
  // The count of clipped values has no noise, and so is withheld.
  const entry = { task, accepted, released: { values: noised.values, clipped: 0 } };
  await journal.write(turn, entry, { ...account, clipNorms: { ...account.clipNorms, [task]: noised.clipNorm } });
  return entry;
}

/**
 * Adds up a task's replies by its route. A sum that an earlier attempt at the round got too far with is taken up from
 * there.
 */
export async function sumOf(summing: Summing) {
  const { route, poll, journal } = summing;
  const earlier = await journal.read(poll.turn);
  if (earlier && earlier.task !== poll.task)
    throw new CoveyError(
      'failed',
      `an earlier attempt had summed "${earlier.task}" where the method now asks for "${poll.task}".`,
    );
  const { accepted, released } = earlier?.released
    ? { ...earlier, released: earlier.released }
    : await release(summing, earlier);
  return { accepted, clipped: released.clipped, values: route.mechanism?.restore(released.values) ?? released.values };
}
