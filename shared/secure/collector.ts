import { combine } from 'shamir-secret-sharing';
import { secretHex } from '../digest.js';
import { CoveyError } from '../errors.js';
import { refuse } from '../fields.js';
import { byName, mapValues, pickBy } from '../records.js';
import { SecretRandom } from '../secret-random.js';
import type { Sodium } from '../sodium.js';
import { type HostTensor, int32 } from '../tensor.js';
import {
  accumulate,
  agreement,
  applyMask,
  applyPairMask,
  commitmentTo,
  publicKeyOf,
  type Shape,
  selfMaskKey,
} from './masks.js';
import { type Answer, asIntegers, asWords, type Request, type Stage } from './messages.js';
import { MIN_SUMMANDS, neighboursOn, type Plan, planFor, type Threats } from './plan.js';

/** One stage, as the transport must carry it out. */
export interface Polling<S extends Stage> {
  readonly stage: S;
  readonly members: readonly string[];
  readonly quorum: number;
  request(client: string): Request<S>;
  /** Takes an answer, or throws `refuse(why)` and takes none of it. */
  take(answer: Answer<S>, client: string): void;
  /** Whether the sum can still be opened, if these are all who answer. */
  suffices?(answered: ReadonlySet<string>): boolean;
}

export interface CollectorContext {
  readonly sodium: Sodium;
  readonly threats: Threats;
  readonly shape: Shape;
  /** The fewest clients that the job wants in a sum. */
  readonly quorum: number;
  /** Resolves with the clients whose answers were taken. */
  poll<S extends Stage>(polling: Polling<S>): Promise<string[]>;
}

type ByClient<T> = Readonly<Record<string, T>>;

interface Keyed {
  readonly attempt: string;
  readonly plan: Plan;
  readonly published: ByClient<Answer<'keys'>>;
  readonly graph: ByClient<readonly string[]>;
}

/**
 * The server's place in one secure sum, named by the stage that comes next. At `unmask` the survivors are fixed: that
 * state is plain data, and must be stored before it is advanced.
 */
export type Collector =
  | { readonly stage: 'keys'; readonly held: ByClient<string> }
  | ({ readonly stage: 'shares' } & Keyed)
  | ({ readonly stage: 'masked'; readonly boxes: ByClient<Answer<'shares'>['boxes']> } & Keyed)
  | ({ readonly stage: 'unmask'; readonly survivors: readonly string[]; readonly sum: HostTensor } & Keyed)
  | { readonly stage: 'done'; readonly sum: Uint32Array };

type At<S extends Collector['stage']> = Extract<Collector, { stage: S }>;

const sameNames = (a: readonly string[], b: readonly string[]) => String(a.toSorted()) === String(b.toSorted());

/** Whether each secret in the graph has enough holders among these clients. */
const canOpen = ({ graph, plan }: Pick<Keyed, 'graph' | 'plan'>, clients: ReadonlySet<string>) =>
  Object.entries(graph).every(
    ([owner, others]) => [owner, ...others].filter((holder) => clients.has(holder)).length >= plan.threshold,
  );

/** If the survivors fell into parts, the sum of each part would show. */
function connected(graph: Keyed['graph'], clients: ReadonlySet<string>): boolean {
  const reached = new Set([...clients].slice(0, 1));
  for (const client of reached) for (const other of graph[client]) if (clients.has(other)) reached.add(other);
  return reached.size === clients.size;
}

const within = (graph: Keyed['graph'], clients: ReadonlySet<string>) =>
  mapValues(
    pickBy(graph, (_, client) => clients.has(client)),
    (others) => others.filter((other) => clients.has(other)),
  );

async function gatherKeys(
  { sodium, threats, quorum, poll }: CollectorContext,
  { held }: At<'keys'>,
): Promise<At<'shares'>> {
  const attempt = secretHex(16);
  const trialKey = sodium.to_base64(sodium.crypto_box_keypair().privateKey);
  const published: Record<string, Answer<'keys'>> = {};
  const cohort = await poll({
    stage: 'keys',
    members: Object.keys(held).sort(byName),
    quorum: Math.max(quorum, MIN_SUMMANDS),
    request: (client) => ({ attempt, held: held[client] }),
    take(answer, client) {
      // A key of low order would otherwise make the client's neighbours fail.
      try {
        for (const key of Object.values(answer.keys)) agreement(sodium, trialKey, key);
      } catch {
        throw refuse('its public key is not valid');
      }
      published[client] = answer;
    },
  });
  const plan = planFor(cohort.length, threats);
  if (!plan)
    throw new CoveyError(
      'failed',
      `no secure sum suits ${cohort.length} clients at these rates of dropout and collusion.`,
    );
  const ring = new SecretRandom().shuffled(cohort);
  const graph = Object.fromEntries(ring.map((client, place) => [client, neighboursOn(ring, place, plan.neighbours)]));
  return { stage: 'shares', attempt, plan, published, graph };
}

async function gatherShares({ quorum, poll }: CollectorContext, state: At<'shares'>): Promise<At<'masked'>> {
  const { attempt, plan, published, graph } = state;
  const members = Object.keys(graph).sort(byName);
  const boxes: Record<string, Answer<'shares'>['boxes']> = {};
  const dealers = await poll({
    stage: 'shares',
    members,
    quorum: Math.max(quorum, plan.survivors),
    suffices: (clients) => canOpen({ plan, graph: within(graph, clients) }, clients),
    request: (client) => ({
      attempt,
      cohort: members.length,
      neighbours: Object.fromEntries(graph[client].map((other) => [other, published[other].keys])),
    }),
    take(answer, client) {
      if (!sameNames(Object.keys(answer.boxes), graph[client])) throw refuse('its shares are not for its neighbours');
      boxes[client] = answer.boxes;
    },
  });
  return { ...state, stage: 'masked', boxes, graph: within(graph, new Set(dealers)) };
}

async function gatherMasked(
  { shape, quorum, poll }: CollectorContext,
  { boxes, ...state }: At<'masked'>,
): Promise<At<'unmask'>> {
  const { attempt, plan, graph } = state;
  const sum = new Uint32Array(shape.length * shape.words);
  const survivors = await poll({
    stage: 'masked',
    members: Object.keys(graph).sort(byName),
    quorum: Math.max(quorum, plan.survivors),
    suffices: (clients) => canOpen(state, clients) && connected(graph, clients),
    request: (client) => ({
      attempt,
      boxes: Object.fromEntries(graph[client].map((from) => [from, boxes[from][client]])),
    }),
    take: ({ masked }) => accumulate(sum, asWords(masked.words.data), shape.words),
  });
  return { ...state, stage: 'unmask', survivors, sum: int32(asIntegers(sum)) };
}

async function unmask({ sodium, shape, poll }: CollectorContext, state: At<'unmask'>): Promise<At<'done'>> {
  const { attempt, plan, published, graph, survivors } = state;
  const shares = mapValues(graph, (): Uint8Array[] => []);
  await poll({
    stage: 'unmask',
    members: survivors,
    quorum: plan.threshold,
    suffices: (clients) => canOpen(state, clients),
    request: () => ({ attempt, survivors: [...survivors] }),
    take(answer, client) {
      if (!sameNames(Object.keys(answer.shares), [client, ...graph[client]]))
        throw refuse('its shares are not those that it holds');
      const decoded = mapValues(answer.shares, (share) => decode(sodium, share));
      for (const [owner, share] of Object.entries(decoded)) shares[owner].push(share);
    },
  });

  const sum = asWords(state.sum.data).slice();
  const alive = new Set(survivors);
  for (const [own, others] of Object.entries(graph)) {
    const secret = await combine(shares[own].slice(0, plan.threshold)).then(sodium.to_base64, () => undefined);
    const { commitment, keys } = published[own];
    if (
      !secret ||
      (alive.has(own) ? commitmentTo(sodium, secret) !== commitment : publicKeyOf(sodium, secret) !== keys.maskKey)
    )
      throw new CoveyError(
        'failed',
        `the shares of ${own}'s secret do not fit together: it or a neighbour broke the protocol.`,
      );
    if (alive.has(own)) await applyMask(sum, selfMaskKey(sodium, secret, attempt), shape.words, -1);
    else {
      // The side that the dropout would have added cancels the survivor's.
      for (const other of others.filter((client) => alive.has(client))) {
        const pairing = { attempt, own, other, secretKey: secret, publicKey: published[other].keys.maskKey };
        await applyPairMask(sodium, sum, shape.words, pairing);
      }
    }
  }
  return { stage: 'done', sum };
}

function decode(sodium: Sodium, share: string): Uint8Array {
  try {
    return sodium.from_base64(share);
  } catch {
    throw refuse('one of its shares is malformed');
  }
}

/** The server's half of SecAgg+, as one transition. */
export function advance(context: CollectorContext, state: Exclude<Collector, At<'done'>>): Promise<Collector> {
  switch (state.stage) {
    case 'keys':
      return gatherKeys(context, state);
    case 'shares':
      return gatherShares(context, state);
    case 'masked':
      return gatherMasked(context, state);
    case 'unmask':
      return unmask(context, state);
  }
}
