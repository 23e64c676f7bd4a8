import type { Residuals } from '../../federation/aggregation/compression.js';
import { refuse } from '../../federation/fields.js';
import { asInt32, asUint32 } from '../../federation/secure/messages.js';
import { ASSIGNMENT_ID, parseAssignmentRound } from '../../federation/wire.js';
import { CoveyError } from '../../shared/errors.js';
import { type HostTensor, int32 } from '../../shared/tensor/tensor.js';
import { decodeTree, encodeTree } from '../../shared/tensor/tree-codec.js';

/** Named byte strings: a folder in Node, and a key prefix in IndexedDB. */
export interface KeyValueStore {
  get(name: string): Promise<Uint8Array | undefined>;
  /** Atomic. With `durable`, the write also survives a power cut. */
  put(name: string, bytes: Uint8Array, durable: boolean): Promise<void>;
  list(): Promise<string[]>;
  delete(name: string): Promise<void>;
}

/** What a client carries from one accepted reply to its next assignment. */
export interface CarriedState {
  /** The method's private state. */
  readonly state: unknown;
  /** The error-feedback residuals of compression, by task. */
  readonly residuals?: Readonly<Record<string, Residuals>>;
}

/**
 * A client's private states and replies in one run, each stored under the id of the assignment that produced it.
 * Nothing is overwritten. The server names the state that a task starts from, so the state of an uncommitted reply
 * needs no rollback: it is never named again.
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
      // A reply is not written durably, so a power cut may have corrupted it.
      return undefined;
    }
    return { reply, keptState: (await this.store.list()).includes(fileName(assignmentId, 'state')) };
  }

  /**
   * The state behind a reply is written durably first, because the server may commit the reply and ask for that state.
   * The reply itself need not be durable: if a power cut corrupts it, it is computed again.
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

  /** The encoded reply that is held back until secure aggregation has masks for it. */
  async readHeldVector(assignmentId: string): Promise<Uint32Array> {
    const held = await this.#read<{ words: HostTensor }>(fileName(assignmentId, 'held'));
    if (!held) throw refuse('this client holds no reply to that assignment');
    return asUint32(held.words.data).slice();
  }

  /** The client's protocol state in one secure aggregation of a round. All attempts at that aggregation share it. */
  readSecAggState(round: number, turn: number): Promise<unknown> {
    return this.#read(`${round}-${turn}.sum`);
  }

  saveSecAggState(round: number, turn: number, sumState: unknown): Promise<void> {
    return this.store.put(`${round}-${turn}.sum`, encodeTree(sumState), true);
  }

  /** Deletes the files of the rounds up to `round`, except the final state's and those of open assignments. */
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
