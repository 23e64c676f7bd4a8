import type { Residuals } from '../../federation/aggregation/compression.js';
import { refuse } from '../../federation/fields.js';
import { asInt32, asUint32 } from '../../federation/secure/messages.js';
import { ASSIGNMENT_ID, parseAssignmentRound } from '../../federation/wire.js';
import { CoveyError, DamagedFileError } from '../../shared/errors.js';
import { type HostTensor, int32 } from '../../shared/tensor/tensor.js';
import { readTree, readTreeFile, writeEncodedTree, writeTree } from './checksummed-files.js';
import type { KeyValueStore } from './key-value-store.js';

export type { KeyValueStore };

/** What a client carries from one accepted reply to its next assignment. */
export interface CarriedState {
  /** The method's private state. */
  readonly state: unknown;
  /** The error-feedback residuals of compression, by task. */
  readonly residuals?: Readonly<Record<string, Residuals>>;
}

/** What a `.state` file holds. In format 1 it held the bare state. */
interface StateFile {
  readonly state: unknown;
  /** Whether a `.residuals` file goes with it, so that the loss of that file is noticed. */
  readonly hasResiduals?: boolean;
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
    const name = fileName(stateId, 'state');
    const file = await readTreeFile(this.store, name);
    if (!file)
      throw new CoveyError(
        'failed',
        `The private state from round ${parseAssignmentRound(stateId)} is missing: there is no ${this.store.locate(name)}. Restore this client's state folder.`,
      );
    const { state, hasResiduals }: StateFile = file.hasChecksum ? (file.tree as StateFile) : { state: file.tree };
    const residualsName = fileName(stateId, 'residuals');
    if (hasResiduals && !(await this.store.list()).includes(residualsName))
      throw new DamagedFileError(`${this.store.locate(residualsName)} is missing. Restore it from a backup.`);
    return state ?? undefined;
  }

  async readResiduals(stateId: string): Promise<CarriedState['residuals']> {
    return stateId ? readTree(this.store, fileName(stateId, 'residuals')) : undefined;
  }

  /**
   * If the server names a state and this client has none at all, as with a new state folder, stores an empty one under that
   * name. Returns whether it did. A client that has other states may have been restored from the wrong time, and gets none.
   */
  async replaceLostState(stateId: string): Promise<boolean> {
    if (!stateId || (await this.store.list()).some((name) => /\.(state|residuals)$/.test(name))) return false;
    await writeTree(this.store, fileName(stateId, 'state'), { state: undefined } satisfies StateFile);
    return true;
  }

  /** The answer given before, if this assignment is a repeat. */
  async readAnswer(assignmentId: string): Promise<{ reply: Uint8Array; keptState: boolean } | undefined> {
    const file = await readTreeFile(this.store, fileName(assignmentId, 'reply')).catch((error) => {
      // A reply is not written durably, so a power cut may have damaged it. It is then computed again.
      if (!(error instanceof DamagedFileError)) throw error;
    });
    if (!file) return undefined;
    return { reply: file.bytes, keptState: (await this.store.list()).includes(fileName(assignmentId, 'state')) };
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
    const put = (kind: FileKind, tree: unknown) => writeTree(this.store, fileName(assignmentId, kind), tree);
    if (kept?.residuals) await put('residuals', kept.residuals);
    if (kept) await put('state', { state: kept.state, hasResiduals: Boolean(kept.residuals) } satisfies StateFile);
    if (held) await put('held', { words: int32(asInt32(held)) });
    await writeEncodedTree(this.store, fileName(assignmentId, 'reply'), [reply], false);
  }

  /** The encoded reply that is held back until secure aggregation has masks for it. */
  async readHeldVector(assignmentId: string): Promise<Uint32Array> {
    const held = await readTree<{ words: HostTensor }>(this.store, fileName(assignmentId, 'held'));
    if (!held) throw refuse('this client holds no reply to that assignment');
    return asUint32(held.words.data).slice();
  }

  /** The client's protocol state in one secure aggregation of a round. All attempts at that aggregation share it. */
  readSecAggState(round: number, turn: number): Promise<unknown> {
    return readTree(this.store, `${round}-${turn}.sum`);
  }

  saveSecAggState(round: number, turn: number, sumState: unknown): Promise<void> {
    return writeTree(this.store, `${round}-${turn}.sum`, sumState);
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
}

type FileKind = 'state' | 'residuals' | 'held' | 'reply';

function fileName(assignmentId: string, kind: FileKind): string {
  if (!ASSIGNMENT_ID.test(assignmentId)) throw refuse('the server sent a malformed assignment id');
  return `${assignmentId}.${kind}`;
}
