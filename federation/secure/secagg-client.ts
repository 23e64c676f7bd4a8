import { split } from 'shamir-secret-sharing';
import { mapValues } from '../../shared/objects.js';
import type { Sodium } from '../../shared/sodium.js';
import { int32 } from '../../shared/tensor/tensor.js';
import { refuse } from '../fields.js';
import {
  applyMask,
  applyPairMask,
  commitToSeed,
  computeSharedSecret,
  deriveKey,
  derivePublicKey,
  deriveSelfMaskKey,
  KEY_BYTES,
  type MaskedVectorShape,
} from './masks.js';
import {
  asInt32,
  NO_KEYS_REASON,
  type PublicKeys,
  type SecAggMessage,
  type SecAggStage,
  SHARE_BYTES,
  type StageAnswer,
  type StageRequest,
} from './messages.js';
import { chooseSecAggParameters, type SecAggParameters, type ThreatModel } from './parameters.js';

interface KeysState extends StageRequest<'keys'> {
  readonly secrets: Readonly<Record<'maskKey' | 'channelKey' | 'seed', string>>;
}

interface SharesState extends KeysState {
  readonly plan: SecAggParameters;
  readonly neighbours: Readonly<Record<string, PublicKeys>>;
  /** By holder, this client included: a share of the seed, and then one of the mask key. */
  readonly dealt: Readonly<Record<string, string>>;
}

interface MaskedState extends SharesState {
  /** The pairs of shares that this client holds, by their owners. This client masks with exactly these others. */
  readonly holding: Readonly<Record<string, string>>;
}

/** A client's state in one secure sum. It is plain data, and must be stored before its answer is sent. */
export type SecAggClientState = {
  /** The hash of the last message, by which a repeat is recognised. */
  readonly heard: string;
} & (
  | ({ readonly stage: 'keys' } & KeysState)
  | ({ readonly stage: 'shares' } & SharesState)
  | ({ readonly stage: 'masked' } & MaskedState)
  | ({ readonly stage: 'unmask'; readonly survivors: readonly string[] } & MaskedState)
);

export interface SecAggClientContext {
  readonly sodium: Sodium;
  readonly id: string;
  readonly threats: ThreatModel;
  readonly shape: MaskedVectorShape;
  /** A copy of the vector that the client kept back. */
  readHeldVector(held: string): Promise<Uint32Array>;
}

/** Each direction of each pair has a key of its own, which seals one box and so needs no nonce. */
function deriveBoxKey({ sodium }: SecAggClientContext, state: SharesState, other: string, from: string) {
  const sharedSecret = computeSharedSecret(sodium, state.secrets.channelKey, state.neighbours[other].channelKey);
  return [
    new Uint8Array(sodium.crypto_secretbox_NONCEBYTES),
    deriveKey(sodium, sharedSecret, 'box', state.attempt, from),
  ] as const;
}

async function splitSecrets(
  context: SecAggClientContext,
  state: KeysState,
  { cohort, neighbours }: StageRequest<'shares'>,
): Promise<SharesState> {
  const { sodium, id, threats } = context;
  // The client works the threshold out for itself.
  const plan = chooseSecAggParameters(cohort, threats);
  const holders = [id, ...Object.keys(neighbours)];
  if (!plan || Object.hasOwn(neighbours, id) || holders.length !== plan.neighbours + 1)
    throw refuse(`these are not the neighbours that a cohort of ${cohort} calls for`);
  const [seedShares, keyShares] = await Promise.all(
    [state.secrets.seed, state.secrets.maskKey].map((secret) =>
      split(sodium.from_base64(secret), holders.length, plan.threshold),
    ),
  );
  const dealt = holders.map((holder, i) => [
    holder,
    sodium.to_base64(Uint8Array.of(...seedShares[i], ...keyShares[i])),
  ]);
  return { ...state, plan, neighbours, dealt: Object.fromEntries(dealt) };
}

function decryptShares(
  context: SecAggClientContext,
  state: SharesState,
  { boxes }: StageRequest<'masked'>,
): MaskedState {
  const { sodium, id } = context;
  // With too few masks, the vector would show once its self mask is off.
  if (Object.keys(boxes).length + 1 < state.plan.threshold) throw refuse('too few neighbours are left to mask with');
  const holding = mapValues(boxes, (box, from) => {
    try {
      return sodium.to_base64(
        sodium.crypto_secretbox_open_easy(sodium.from_base64(box), ...deriveBoxKey(context, state, from, from)),
      );
    } catch {
      throw refuse(`the shares from ${from} do not open`);
    }
  });
  return { ...state, holding: { ...holding, [id]: state.dealt[id] } };
}

function checkSurvivors(
  { id }: SecAggClientContext,
  { plan, holding }: MaskedState,
  { survivors }: StageRequest<'unmask'>,
): string[] {
  const survivorSet = new Set(survivors);
  const survivingNeighbours = Object.keys(holding).filter((owner) => survivorSet.has(owner));
  if (!survivorSet.has(id)) throw refuse('this client is not among the survivors');
  if (survivorSet.size < plan.survivors || survivingNeighbours.length < plan.threshold)
    throw refuse('too few clients have survived for their sum to be opened');
  return survivingNeighbours;
}

/**
 * The client's half of SecAgg+, as one transition. A message that was heard before leaves the state as it is. Once
 * shares have been revealed, that is the only message that is taken: a second sum, or another set of survivors, would
 * give a client away.
 */
export async function advanceClient(
  context: SecAggClientContext,
  state: SecAggClientState | undefined,
  message: SecAggMessage,
): Promise<SecAggClientState> {
  const { sodium } = context;
  const heard = sodium.to_base64(sodium.crypto_generichash(KEY_BYTES, JSON.stringify(message), null));
  if (state?.heard === heard) return state;
  if (state?.stage === 'unmask')
    throw refuse('this client has already helped to open this sum, and will do so for no other set of clients');

  const { attempt } = message;
  if (message.stage === 'keys' && attempt !== state?.attempt) {
    const randomKey = () => sodium.to_base64(sodium.randombytes_buf(KEY_BYTES));
    return { ...message, heard, secrets: { maskKey: randomKey(), channelKey: randomKey(), seed: randomKey() } };
  }
  if (attempt !== state?.attempt) throw refuse(NO_KEYS_REASON);
  const { stage } = message;
  if (stage === 'shares' && state.stage === 'keys')
    return { ...(await splitSecrets(context, state, message)), stage, heard };
  if (stage === 'masked' && state.stage === 'shares')
    return { ...decryptShares(context, state, message), stage, heard };
  if (stage === 'unmask' && state.stage === 'masked')
    return { ...state, survivors: checkSurvivors(context, state, message), stage, heard };
  throw refuse(`"${stage}" cannot follow "${state.stage}"`);
}

/** Builds the client's answer in a state. A repeat gives the same answer. */
export async function buildAnswer(
  context: SecAggClientContext,
  state: SecAggClientState,
): Promise<StageAnswer<SecAggStage>> {
  const { sodium, id, shape } = context;
  const { attempt, secrets } = state;
  switch (state.stage) {
    case 'keys':
      return {
        keys: {
          maskKey: derivePublicKey(sodium, secrets.maskKey),
          channelKey: derivePublicKey(sodium, secrets.channelKey),
        },
        commitment: commitToSeed(sodium, secrets.seed),
      };
    case 'shares':
      return {
        boxes: mapValues(state.neighbours, (_, to) =>
          sodium.to_base64(
            sodium.crypto_secretbox_easy(sodium.from_base64(state.dealt[to]), ...deriveBoxKey(context, state, to, id)),
          ),
        ),
      };
    case 'masked': {
      const vector = await context.readHeldVector(state.held);
      await applyMask(vector, deriveSelfMaskKey(sodium, secrets.seed, attempt), shape.words, 1);
      for (const other of Object.keys(state.holding).filter((owner) => owner !== id)) {
        const keys = { secretKey: secrets.maskKey, publicKey: state.neighbours[other].maskKey };
        await applyPairMask(sodium, vector, shape.words, { attempt, own: id, other, ...keys });
      }
      return { masked: { words: int32(asInt32(vector)) } };
    }
    case 'unmask':
      return {
        shares: mapValues(state.holding, (sharePair, owner) => {
          const start = state.survivors.includes(owner) ? 0 : SHARE_BYTES;
          return sodium.to_base64(sodium.from_base64(sharePair).subarray(start, start + SHARE_BYTES));
        }),
      };
  }
}
