import type { Fields, FieldValues } from '../../federation/fields.js';
import type { PrivacySpent } from '../../federation/privacy/accountant.js';
import type { SecAggServerState } from '../../federation/secure/secagg-server.js';
import { decodeTree, encodeTree } from '../../shared/tensor/tree-codec.js';
import type { ClientRoster } from '../run/client-roster.js';
import type { RunFolder } from '../storage/run-folder.js';
import type { OpenRound } from '../storage/store-interfaces.js';
import type { AcceptedReply } from './accumulators.js';

export interface ReleasedSum {
  readonly values: FieldValues<Fields>;
  /** How many values were too large for a secure sum. */
  readonly clipped: number;
}

/** A sum that can no longer be done over. Its property names are stored. */
export interface JournalEntry {
  readonly task: string;
  readonly accepted: readonly AcceptedReply[];
  /** A secure sum whose survivors are fixed, and which has yet to be unmasked. */
  readonly sealed?: Extract<SecAggServerState, { stage: 'unmask' }>;
  /** A sum that has been unmasked or noised. */
  readonly released?: ReleasedSum;
}

/**
 * Stores the sums of the open round that a restart must not do again. A second secure sum over other clients would give
 * away the difference, and a second draw of noise would spend privacy twice. A round with neither stores nothing.
 */
export class RoundJournal {
  constructor(
    private readonly folder: RunFolder,
    private readonly roster: ClientRoster,
    private open: OpenRound,
  ) {}

  /** The privacy spent so far, including this round's sums. */
  get account(): PrivacySpent | undefined {
    return this.open.account;
  }

  /** How many sums of this round the account has been charged for. */
  get charges(): number {
    return this.open.charges;
  }

  /** Whether any sum of this attempt has been stored, and so may be known to the server. */
  get hasSums(): boolean {
    return Object.keys(this.open.entries).length > 0;
  }

  async read(turn: number): Promise<JournalEntry | undefined> {
    const digest = this.open.entries[turn];
    return digest ? (decodeTree(await this.folder.blobs.get(digest)) as JournalEntry) : undefined;
  }

  /** Stores the entry and its privacy cost in one transaction. */
  async write(turn: number, entry: JournalEntry, updatedAccount?: PrivacySpent): Promise<void> {
    const entries = { ...this.open.entries, [turn]: await this.folder.blobs.put(encodeTree(entry)) };
    const open = {
      ...this.open,
      entries,
      ...(updatedAccount && { account: updatedAccount, charges: this.charges + 1 }),
    };
    await this.roster.commit(new Map(), (members) => this.folder.store.saveOpenRound(open, members));
    this.open = open;
  }
}
