import { split } from 'shamir-secret-sharing';
import { refuse } from '../fields.js';
import { mapValues } from '../records.js';
import type { Sodium } from '../sodium.js';
import { int32 } from '../tensor.js';
import {
  agreement,
  applyMask,
  applyPairMask,
  commitmentTo,
  deriveKey,
  KEY_BYTES,
  publicKeyOf,
  type Shape,
  selfMaskKey,
} from './masks.js';
import {
  type Answer,
  asIntegers,
  type Message,
  type PublicKeys,
  type Request,
  SHARE_BYTES,
  type Stage,
} from './messages.js';
import { type Plan, planFor, type Threats } from './plan.js';

interface Keyed extends Request<'keys'> {
  readonly secrets: Readonly<Record<'maskKey' | 'channelKey' | 'seed', string>>;
}

interface Shared extends Keyed {
  readonly plan: Plan;
  readonly neighbours: Readonly<Record<string, PublicKeys>>;
  /** By holder, this client included: a share of the seed, and then one of the mask key. */
  readonly dealt: Readonly<Record<string, string>>;
}

interface Masked extends Shared {
  /** The same, by owner. This client masks with exactly these others. */
  readonly holding: Readonly<Record<string, string>>;
}

/** A client's place in one secure sum. It is plain data, and must be stored before its answer is sent. */
export type Member = { readonly heard: string } & (
  | ({ readonly stage: 'keys' } & Keyed)
  | ({ readonly stage: 'shares' } & Shared)
  | ({ readonly stage: 'masked' } & Masked)
  | ({ readonly stage: 'unmask'; readonly survivors: readonly string[] } & Masked)
);

export interface MemberContext {
  readonly sodium: Sodium;
  readonly id: string;
  readonly threats: Threats;
  readonly shape: Shape;
  /** A copy of the vector that the client kept back. */
  vectorOf(held: string): Promise<Uint32Array>;
}

/** Each direction of each pair has a key of its own, which seals one box and so needs no nonce. */
function channel({ sodium }: MemberContext, state: Shared, other: string, from: string) {
  const agreed = agreement(sodium, state.secrets.channelKey, state.neighbours[other].channelKey);
  return [
    new Uint8Array(sodium.crypto_secretbox_NONCEBYTES),
    deriveKey(sodium, agreed, 'box', state.attempt, from),
  ] as const;
}

async function deal(context: MemberContext, state: Keyed, { cohort, neighbours }: Request<'shares'>): Promise<Shared> {
  const { sodium, id, threats } = context;
  // The client works the threshold out for itself.
  const plan = planFor(cohort, threats);
  const holders = [id, ...Object.keys(neighbours)];
  if (!plan || Object.hasOwn(neighbours, id) || holders.length !== plan.neighbours + 1)
    throw refuse(`these are not the neighbours that a cohort of ${cohort} calls for`);
  const [seeds, keys] = await Promise.all(
    [state.secrets.seed, state.secrets.maskKey].map((secret) =>
      split(sodium.from_base64(secret), holders.length, plan.threshold),
    ),
  );
  const dealt = holders.map((holder, i) => [holder, sodium.to_base64(Uint8Array.of(...seeds[i], ...keys[i]))]);
  return { ...state, plan, neighbours, dealt: Object.fromEntries(dealt) };
}

function hold(context: MemberContext, state: Shared, { boxes }: Request<'masked'>): Masked {
  const { sodium, id } = context;
  // With too few masks, the vector would show once its self mask is off.
  if (Object.keys(boxes).length + 1 < state.plan.threshold) throw refuse('too few neighbours are left to mask with');
  const holding = mapValues(boxes, (box, from) => {
    try {
      return sodium.to_base64(
        sodium.crypto_secretbox_open_easy(sodium.from_base64(box), ...channel(context, state, from, from)),
      );
    } catch {
      throw refuse(`the shares from ${from} do not open`);
    }
  });
  return { ...state, holding: { ...holding, [id]: state.dealt[id] } };
}

function checkSurvivors({ id }: MemberContext, { plan, holding }: Masked, { survivors }: Request<'unmask'>): string[] {
  const alive = new Set(survivors);
  const near = Object.keys(holding).filter((owner) => alive.has(owner));
  if (!alive.has(id)) throw refuse('this client is not among the survivors');
  if (alive.size < plan.survivors || near.length < plan.threshold)
    throw refuse('too few clients have survived for their sum to be opened');
  return near;
}

/**
 * The client's half of SecAgg+, as one transition. A message that was heard before leaves the state as it is. Once
 * shares have been revealed, that is the only message that is taken: a second sum, or another set of survivors, would
 * give a client away.
 */
export async function advance(context: MemberContext, state: Member | undefined, message: Message): Promise<Member> {
  const { sodium } = context;
  const heard = sodium.to_base64(sodium.crypto_generichash(KEY_BYTES, JSON.stringify(message), null));
  if (state?.heard === heard) return state;
  if (state?.stage === 'unmask')
    throw refuse('this client has already helped to open this sum, and will do so for no other set of clients');

  const { attempt } = message;
  if (message.stage === 'keys' && attempt !== state?.attempt) {
    const fresh = () => sodium.to_base64(sodium.randombytes_buf(KEY_BYTES));
    return { ...message, heard, secrets: { maskKey: fresh(), channelKey: fresh(), seed: fresh() } };
  }
  if (attempt !== state?.attempt) throw refuse('this client has no keys for this attempt');
  const { stage } = message;
  if (stage === 'shares' && state.stage === 'keys') return { ...(await deal(context, state, message)), stage, heard };
  if (stage === 'masked' && state.stage === 'shares') return { ...hold(context, state, message), stage, heard };
  if (stage === 'unmask' && state.stage === 'masked')
    return { ...state, survivors: checkSurvivors(context, state, message), stage, heard };
  throw refuse(`"${stage}" cannot follow "${state.stage}"`);
}

/** What the client says in a state. It is the same each time. */
export async function answerIn(context: MemberContext, state: Member): Promise<Answer<Stage>> {
  const { sodium, id, shape } = context;
  const { attempt, secrets } = state;
  switch (state.stage) {
    case 'keys':
      return {
        keys: { maskKey: publicKeyOf(sodium, secrets.maskKey), channelKey: publicKeyOf(sodium, secrets.channelKey) },
        commitment: commitmentTo(sodium, secrets.seed),
      };
    case 'shares':
      return {
        boxes: mapValues(state.neighbours, (_, to) =>
          sodium.to_base64(
            sodium.crypto_secretbox_easy(sodium.from_base64(state.dealt[to]), ...channel(context, state, to, id)),
          ),
        ),
      };
    case 'masked': {
      const vector = await context.vectorOf(state.held);
      await applyMask(vector, selfMaskKey(sodium, secrets.seed, attempt), shape.words, 1);
      for (const other of Object.keys(state.holding).filter((owner) => owner !== id)) {
        const keys = { secretKey: secrets.maskKey, publicKey: state.neighbours[other].maskKey };
        await applyPairMask(sodium, vector, shape.words, { attempt, own: id, other, ...keys });
      }
      return { masked: { words: int32(asIntegers(vector)) } };
    }
    case 'unmask':
      return {
        shares: mapValues(state.holding, (both, owner) => {
          const start = state.survivors.includes(owner) ? 0 : SHARE_BYTES;
          return sodium.to_base64(sodium.from_base64(both).subarray(start, start + SHARE_BYTES));
        }),
      };
  }
}
