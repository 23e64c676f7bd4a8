import type { Fields, FieldValues } from '../../federation/fields.js';
import type { PrivacySpent } from '../../federation/privacy/accountant.js';
import type { SecAggServerState } from '../../federation/secure/secagg-server.js';
import { decodeTree, encodeTree } from '../../shared/tensor/tree.js';
import type { Roster } from '../run/roster.js';
import type { RunFolder } from '../storage/run-folder.js';
import type { OpenRound } from '../storage/storage.js';
import type { AcceptedReply } from './task-dispatcher.js';

/** A sum that can no longer be done over: its survivors are fixed, or it has been opened or noised. */
export interface JournalEntry {
  readonly task: string;
  readonly accepted: readonly AcceptedReply[];
  readonly sealed?: Extract<SecAggServerState, { stage: 'unmask' }>;
  readonly released?: { readonly values: FieldValues<Fields>; readonly clipped: number };
}

/**
 * What a repeat of the open round must do the same. A second secure sum over other clients would give away the
 * difference, and a second draw of noise would spend privacy twice. Nothing is stored for a round that has neither.
 */
export class RoundJournal {
  constructor(
    private readonly folder: RunFolder,
    private readonly roster: Roster,
    private open: OpenRound,
  ) {}

  get account(): PrivacySpent | undefined {
    return this.open.account;
  }

  /** How many sums of this round the account has been charged for. */
  get charges(): number {
    return this.open.charges;
  }

  async read(turn: number): Promise<JournalEntry | undefined> {
    const digest = this.open.entries[turn];
    return digest ? (decodeTree(await this.folder.blobs.get(digest)) as JournalEntry) : undefined;
  }

  /** Stores the entry and its charge together. */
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
