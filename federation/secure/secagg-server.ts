import { combine } from 'shamir-secret-sharing';
import { secureRandomHex } from '../../shared/digest.js';
import { CoveyError } from '../../shared/errors.js';
import { compareNames, mapValues, pickBy } from '../../shared/objects.js';
import { SecretRandom } from '../../shared/random/secret.js';
import type { Sodium } from '../../shared/sodium.js';
import { type HostTensor, int32 } from '../../shared/tensor/tensor.js';
import { refuse } from '../fields.js';
import {
  addModular,
  applyMask,
  applyPairMask,
  commitToSeed,
  computeSharedSecret,
  derivePublicKey,
  deriveSelfMaskKey,
  type MaskedVectorShape,
} from './masks.js';
import { asInt32, asUint32, type SecAggStage, type StageAnswer, type StageRequest } from './messages.js';
import {
  chooseSecAggParameters,
  listRingNeighbours,
  MIN_SUMMANDS,
  type SecAggParameters,
  type ThreatModel,
} from './parameters.js';

/** One stage, as the transport must carry it out. */
export interface StageDispatch<S extends SecAggStage> {
  readonly stage: S;
  readonly members: readonly string[];
  readonly quorum: number;
  buildRequest(client: string): StageRequest<S>;
  /** Takes an answer, or throws `refuse(why)` and takes none of it. */
  addAnswer(answer: StageAnswer<S>, client: string): void;
  /** Whether the sum can still be opened, if these are all who answer. */
  suffices?(answered: ReadonlySet<string>): boolean;
}

export interface SecAggServerContext {
  readonly sodium: Sodium;
  readonly threats: ThreatModel;
  readonly shape: MaskedVectorShape;
  /** The fewest clients that the job wants in a sum. */
  readonly quorum: number;
  /** Resolves with the clients whose answers were taken. */
  dispatchStage<S extends SecAggStage>(stageDispatch: StageDispatch<S>): Promise<string[]>;
}

type ByClient<T> = Readonly<Record<string, T>>;

interface KeyExchangeState {
  /** A random id. A sum that starts again has a new one, and new keys. */
  readonly attempt: string;
  readonly plan: SecAggParameters;
  /** Each client's public keys, and its commitment to its seed. */
  readonly published: ByClient<StageAnswer<'keys'>>;
  /** Each client's neighbours. */
  readonly graph: ByClient<readonly string[]>;
}

/**
 * The server's state in one secure sum, named by the stage that comes next. At `unmask` the survivors are fixed: that
 * state is plain data, and must be stored before it is advanced.
 */
export type SecAggServerState =
  | { readonly stage: 'keys'; readonly held: ByClient<string> }
  | ({ readonly stage: 'shares' } & KeyExchangeState)
  | ({ readonly stage: 'masked'; readonly boxes: ByClient<StageAnswer<'shares'>['boxes']> } & KeyExchangeState)
  | ({ readonly stage: 'unmask'; readonly survivors: readonly string[]; readonly sum: HostTensor } & KeyExchangeState)
  | { readonly stage: 'done'; readonly sum: Uint32Array };

type ServerStateAt<S extends SecAggServerState['stage']> = Extract<SecAggServerState, { stage: S }>;

const haveSameNames = (a: readonly string[], b: readonly string[]) => String(a.toSorted()) === String(b.toSorted());

/** Whether each secret in the graph has enough holders among these clients. */
const canReconstruct = ({ graph, plan }: Pick<KeyExchangeState, 'graph' | 'plan'>, clients: ReadonlySet<string>) =>
  Object.entries(graph).every(
    ([owner, neighbourIds]) =>
      [owner, ...neighbourIds].filter((holder) => clients.has(holder)).length >= plan.threshold,
  );

/** If the survivors fell into parts, the sum of each part would show. */
function isConnected(graph: KeyExchangeState['graph'], clients: ReadonlySet<string>): boolean {
  const reached = new Set([...clients].slice(0, 1));
  for (const client of reached) for (const other of graph[client]) if (clients.has(other)) reached.add(other);
  return reached.size === clients.size;
}

const restrictGraph = (graph: KeyExchangeState['graph'], clients: ReadonlySet<string>) =>
  mapValues(
    pickBy(graph, (_, client) => clients.has(client)),
    (neighbourIds) => neighbourIds.filter((other) => clients.has(other)),
  );

async function collectKeys(
  { sodium, threats, quorum, dispatchStage }: SecAggServerContext,
  { held }: ServerStateAt<'keys'>,
): Promise<ServerStateAt<'shares'>> {
  const attempt = secureRandomHex(16);
  const trialKey = sodium.to_base64(sodium.crypto_box_keypair().privateKey);
  const published: Record<string, StageAnswer<'keys'>> = {};
  const cohort = await dispatchStage({
    stage: 'keys',
    members: Object.keys(held).sort(compareNames),
    quorum: Math.max(quorum, MIN_SUMMANDS),
    buildRequest: (client) => ({ attempt, held: held[client] }),
    addAnswer(answer, client) {
      // A key of low order would otherwise make the client's neighbours fail.
      try {
        for (const key of Object.values(answer.keys)) computeSharedSecret(sodium, trialKey, key);
      } catch {
        throw refuse('its public key is not valid');
      }
      published[client] = answer;
    },
  });
  const plan = chooseSecAggParameters(cohort.length, threats);
  if (!plan)
    throw new CoveyError(
      'failed',
      `no secure sum suits ${cohort.length} clients at these rates of dropout and collusion.`,
    );
  const ring = new SecretRandom().shuffled(cohort);
  const graph = Object.fromEntries(
    ring.map((client, index) => [client, listRingNeighbours(ring, index, plan.neighbours)]),
  );
  return { stage: 'shares', attempt, plan, published, graph };
}

async function collectShares(
  { quorum, dispatchStage }: SecAggServerContext,
  state: ServerStateAt<'shares'>,
): Promise<ServerStateAt<'masked'>> {
  const { attempt, plan, published, graph } = state;
  const members = Object.keys(graph).sort(compareNames);
  const boxes: Record<string, StageAnswer<'shares'>['boxes']> = {};
  const dealers = await dispatchStage({
    stage: 'shares',
    members,
    quorum: Math.max(quorum, plan.survivors),
    suffices: (clients) => canReconstruct({ plan, graph: restrictGraph(graph, clients) }, clients),
    buildRequest: (client) => ({
      attempt,
      cohort: members.length,
      neighbours: Object.fromEntries(graph[client].map((other) => [other, published[other].keys])),
    }),
    addAnswer(answer, client) {
      if (!haveSameNames(Object.keys(answer.boxes), graph[client]))
        throw refuse('its shares are not for its neighbours');
      boxes[client] = answer.boxes;
    },
  });
  return { ...state, stage: 'masked', boxes, graph: restrictGraph(graph, new Set(dealers)) };
}

async function collectMaskedInputs(
  { shape, quorum, dispatchStage }: SecAggServerContext,
  { boxes, ...state }: ServerStateAt<'masked'>,
): Promise<ServerStateAt<'unmask'>> {
  const { attempt, plan, graph } = state;
  const sum = new Uint32Array(shape.length * shape.words);
  const survivors = await dispatchStage({
    stage: 'masked',
    members: Object.keys(graph).sort(compareNames),
    quorum: Math.max(quorum, plan.survivors),
    suffices: (clients) => canReconstruct(state, clients) && isConnected(graph, clients),
    buildRequest: (client) => ({
      attempt,
      boxes: Object.fromEntries(graph[client].map((from) => [from, boxes[from][client]])),
    }),
    addAnswer: ({ masked }) => addModular(sum, asUint32(masked.words.data), shape.words),
  });
  return { ...state, stage: 'unmask', survivors, sum: int32(asInt32(sum)) };
}

async function unmask(
  { sodium, shape, dispatchStage }: SecAggServerContext,
  state: ServerStateAt<'unmask'>,
): Promise<ServerStateAt<'done'>> {
  const { attempt, plan, published, graph, survivors } = state;
  const shares = mapValues(graph, (): Uint8Array[] => []);
  await dispatchStage({
    stage: 'unmask',
    members: survivors,
    quorum: plan.threshold,
    suffices: (clients) => canReconstruct(state, clients),
    buildRequest: () => ({ attempt, survivors: [...survivors] }),
    addAnswer(answer, client) {
      if (!haveSameNames(Object.keys(answer.shares), [client, ...graph[client]]))
        throw refuse('its shares are not those that it holds');
      const decoded = mapValues(answer.shares, (share) => decodeShare(sodium, share));
      for (const [owner, share] of Object.entries(decoded)) shares[owner].push(share);
    },
  });

  const sum = asUint32(state.sum.data).slice();
  const survivorSet = new Set(survivors);
  for (const [own, neighbourIds] of Object.entries(graph)) {
    const secret = await combine(shares[own].slice(0, plan.threshold)).then(sodium.to_base64, () => undefined);
    const { commitment, keys } = published[own];
    // A survivor's shares give the seed of its self mask, and a dropout's give its mask key.
    const isGenuine = (candidate: string) =>
      survivorSet.has(own)
        ? commitToSeed(sodium, candidate) === commitment
        : derivePublicKey(sodium, candidate) === keys.maskKey;
    if (!secret || !isGenuine(secret))
      throw new CoveyError(
        'failed',
        `the shares of ${own}'s secret do not fit together: it or a neighbour broke the protocol.`,
      );
    if (survivorSet.has(own)) await applyMask(sum, deriveSelfMaskKey(sodium, secret, attempt), shape.words, -1);
    else {
      // The side that the dropout would have added cancels the survivor's.
      for (const other of neighbourIds.filter((client) => survivorSet.has(client))) {
        const pairing = { attempt, own, other, secretKey: secret, publicKey: published[other].keys.maskKey };
        await applyPairMask(sodium, sum, shape.words, pairing);
      }
    }
  }
  return { stage: 'done', sum };
}

function decodeShare(sodium: Sodium, share: string): Uint8Array {
  try {
    return sodium.from_base64(share);
  } catch {
    throw refuse('one of its shares is malformed');
  }
}

/** The server's half of SecAgg+, as one transition. */
export function advanceServer(
  context: SecAggServerContext,
  state: Exclude<SecAggServerState, ServerStateAt<'done'>>,
): Promise<SecAggServerState> {
  switch (state.stage) {
    case 'keys':
      return collectKeys(context, state);
    case 'shares':
      return collectShares(context, state);
    case 'masked':
      return collectMaskedInputs(context, state);
    case 'unmask':
      return unmask(context, state);
  }
}
