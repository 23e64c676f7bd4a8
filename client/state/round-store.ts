import type { Residuals } from '../../federation/aggregation/compression.js';
import { refuse } from '../../federation/fields.js';
import { asInt32, asUint32 } from '../../federation/secure/messages.js';
import { ASSIGNMENT_ID, parseAssignmentRound } from '../../federation/wire.js';
import { CoveyError } from '../../shared/errors.js';
import { type HostTensor, int32 } from '../../shared/tensor/tensor.js';
import { decodeTree, encodeTree } from '../../shared/tensor/tree.js';

/** Where one client keeps what it must remember about one run. */
export interface KeyValueStore {
  get(name: string): Promise<Uint8Array | undefined>;
  /** All or nothing. With `durable` it survives a power cut. */
  put(name: string, bytes: Uint8Array, durable: boolean): Promise<void>;
  list(): Promise<string[]>;
  delete(name: string): Promise<void>;
}

/** What goes on from one accepted reply to the next assignment. */
export interface CarriedState {
  /** The method's. */
  readonly state: unknown;
  /** Compression's, by task. */
  readonly residuals?: Readonly<Record<string, Residuals>>;
}

/**
 * A client's private states and replies, each filed under the assignment that produced it. Nothing is overwritten: the
 * server names the state to start from, so a state whose reply was never committed is simply never named again.
 */
export class RoundStore {
  constructor(private readonly store: KeyValueStore) {}

  async readState(stateId: string): Promise<unknown> {
    if (!stateId) return undefined;
    const bytes = await this.store.get(fileName(stateId, 'state'));
    if (!bytes)
      throw new CoveyError(
        'failed',
        `The private state from round ${parseAssignmentRound(stateId)} is missing. Restore this client's state folder.`,
      );
    return decodeTree(bytes) ?? undefined;
  }

  async readResiduals(stateId: string): Promise<CarriedState['residuals']> {
    return stateId ? this.#read(fileName(stateId, 'residuals')) : undefined;
  }

  /** The answer given before, if this assignment is a repeat. */
  async readAnswer(assignmentId: string): Promise<{ reply: Uint8Array; keptState: boolean } | undefined> {
    const reply = await this.store.get(fileName(assignmentId, 'reply'));
    if (!reply) return undefined;
    try {
      decodeTree(reply);
    } catch {
      return undefined;
    }
    return { reply, keptState: (await this.store.list()).includes(fileName(assignmentId, 'state')) };
  }

  /**
   * What a reply stands for must be safe before the server can hear of it. A reply that a power cut tears can be
   * computed again.
   */
  async saveReply(
    assignmentId: string,
    reply: Uint8Array,
    { kept, held }: { kept?: CarriedState; held?: Uint32Array },
  ): Promise<void> {
    const put = (kind: FileKind, tree: unknown) => this.store.put(fileName(assignmentId, kind), encodeTree(tree), true);
    if (kept?.residuals) await put('residuals', kept.residuals);
    if (kept) await put('state', kept.state);
    if (held) await put('held', { words: int32(asInt32(held)) });
    await this.store.put(fileName(assignmentId, 'reply'), reply, false);
  }

  /** The vector that was kept back for a secure sum. */
  async readHeldVector(assignmentId: string): Promise<Uint32Array> {
    const held = await this.#read<{ words: HostTensor }>(fileName(assignmentId, 'held'));
    if (!held) throw refuse('this client holds no reply to that assignment');
    return asUint32(held.words.data).slice();
  }

  /** Where the client stands in one secure sum of a round, over all the attempts at it. */
  readSecAggState(round: number, turn: number): Promise<unknown> {
    return this.#read(`${round}-${turn}.sum`);
  }

  saveSecAggState(round: number, turn: number, sumState: unknown): Promise<void> {
    return this.store.put(`${round}-${turn}.sum`, encodeTree(sumState), true);
  }

  /**
   * Forgets all from the committed rounds but the one state that they ended with, and the assignments that are still
   * open.
   */
  async prune(round: number, stateId: string, openAssignmentIds: readonly string[] = []): Promise<void> {
    for (const name of await this.store.list()) {
      const needed =
        name === `${stateId}.state` ||
        name === `${stateId}.residuals` ||
        openAssignmentIds.includes(name.split('.')[0]);
      if (parseAssignmentRound(name) <= round && !needed) await this.store.delete(name);
    }
  }

  async #read<T>(name: string): Promise<T | undefined> {
    const bytes = await this.store.get(name);
    return bytes && (decodeTree(bytes) as T);
  }
}

type FileKind = 'state' | 'residuals' | 'held' | 'reply';

function fileName(assignmentId: string, kind: FileKind): string {
  if (!ASSIGNMENT_ID.test(assignmentId)) throw refuse('the server sent a malformed assignment id');
  return `${assignmentId}.${kind}`;
}
