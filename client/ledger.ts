import { CoveyError } from '../shared/errors.js';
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
    return decodeTree(bytes);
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

  /** The state must be safe before the server can hear of it. A reply that a power cut tears can be computed again. */
  async record(assignmentId: string, reply: Uint8Array, state: unknown): Promise<void> {
    if (state !== undefined) await this.shelf.put(fileName(assignmentId, 'state'), encodeTree(state), true);
    await this.shelf.put(fileName(assignmentId, 'reply'), reply, false);
  }

  /** Forgets all from the committed rounds but the one state that they ended with. */
  async settle(round: number, stateId: string): Promise<void> {
    for (const name of await this.shelf.list()) {
      if (roundOf(name) <= round && name !== `${stateId}.state`) await this.shelf.delete(name);
    }
  }
}

function fileName(assignmentId: string, kind: 'state' | 'reply'): string {
  if (!ASSIGNMENT_ID.test(assignmentId)) throw new CoveyError('payload', 'the server sent a malformed assignment id');
  return `${assignmentId}.${kind}`;
}
