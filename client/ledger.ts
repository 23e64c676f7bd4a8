import type { Residuals } from '../methods/aggregation/compression.js';
import { CoveyError } from '../shared/errors.js';
import { refuse } from '../shared/fields.js';
import { asIntegers, asWords } from '../shared/secure/messages.js';
import { type HostTensor, int32 } from '../shared/tensor.js';
import { decodeTree, encodeTree } from '../shared/tree.js';
import { ASSIGNMENT_ID, roundOf } from '../shared/wire.js';

/** Where one client keeps what it must remember about one run. */
export interface Shelf {
  get(name: string): Promise<Uint8Array | undefined>;
  /** All or nothing. With `durable` it survives a power cut. */
  put(name: string, bytes: Uint8Array, durable: boolean): Promise<void>;
  list(): Promise<string[]>;
  delete(name: string): Promise<void>;
}

/** What goes on from one accepted reply to the next assignment. */
export interface Kept {
  /** The method's. */
  readonly state: unknown;
  /** Compression's, by task. */
  readonly residuals?: Readonly<Record<string, Residuals>>;
}

/**
 * A client's private states and replies, each filed under the assignment that produced it. Nothing is overwritten: the
 * server names the state to start from, so a state whose reply was never committed is simply never named again.
 */
export class Ledger {
  constructor(private readonly shelf: Shelf) {}

  async state(stateId: string): Promise<unknown> {
    if (!stateId) return undefined;
    const bytes = await this.shelf.get(fileName(stateId, 'state'));
    if (!bytes)
      throw new CoveyError(
        'failed',
        `The private state from round ${roundOf(stateId)} is missing. Restore this client's state folder.`,
      );
    return decodeTree(bytes) ?? undefined;
  }

  async residuals(stateId: string): Promise<Kept['residuals']> {
    return stateId ? this.#read(fileName(stateId, 'residuals')) : undefined;
  }

  /** The answer given before, if this assignment is a repeat. */
  async answer(assignmentId: string): Promise<{ reply: Uint8Array; keptState: boolean } | undefined> {
    const reply = await this.shelf.get(fileName(assignmentId, 'reply'));
    if (!reply) return undefined;
    try {
      decodeTree(reply);
    } catch {
      return undefined;
    }
    return { reply, keptState: (await this.shelf.list()).includes(fileName(assignmentId, 'state')) };
  }

  /**
   * What a reply stands for must be safe before the server can hear of it. A reply that a power cut tears can be
   * computed again.
   */
  async record(
    assignmentId: string,
    reply: Uint8Array,
    { kept, held }: { kept?: Kept; held?: Uint32Array },
  ): Promise<void> {
    const put = (kind: Kind, tree: unknown) => this.shelf.put(fileName(assignmentId, kind), encodeTree(tree), true);
    if (kept?.residuals) await put('residuals', kept.residuals);
    if (kept) await put('state', kept.state);
    if (held) await put('held', { words: int32(asIntegers(held)) });
    await this.shelf.put(fileName(assignmentId, 'reply'), reply, false);
  }

  /** The vector that was kept back for a secure sum. */
  async held(assignmentId: string): Promise<Uint32Array> {
    const held = await this.#read<{ words: HostTensor }>(fileName(assignmentId, 'held'));
    if (!held) throw refuse('this client holds no reply to that assignment');
    return asWords(held.words.data).slice();
  }

  /** Where the client stands in one secure sum of a round, over all the attempts at it. */
  place(round: number, turn: number): Promise<unknown> {
    return this.#read(`${round}-${turn}.sum`);
  }

  savePlace(round: number, turn: number, place: unknown): Promise<void> {
    return this.shelf.put(`${round}-${turn}.sum`, encodeTree(place), true);
  }

  /**
   * Forgets all from the committed rounds but the one state that they ended with, and the assignments that are still
   * open.
   */
  async settle(round: number, stateId: string, open: readonly string[] = []): Promise<void> {
    for (const name of await this.shelf.list()) {
      const needed =
        name === `${stateId}.state` || name === `${stateId}.residuals` || open.includes(name.split('.')[0]);
      if (roundOf(name) <= round && !needed) await this.shelf.delete(name);
    }
  }

  async #read<T>(name: string): Promise<T | undefined> {
    const bytes = await this.shelf.get(name);
    return bytes && (decodeTree(bytes) as T);
  }
}

type Kind = 'state' | 'residuals' | 'held' | 'reply';

function fileName(assignmentId: string, kind: Kind): string {
  if (!ASSIGNMENT_ID.test(assignmentId)) throw refuse('the server sent a malformed assignment id');
  return `${assignmentId}.${kind}`;
}
