import type { Account } from '../../methods/aggregation/budget.js';
import type { Fields, Values } from '../../shared/fields.js';
import type { Collector } from '../../shared/secure/collector.js';
import { decodeTree, encodeTree } from '../../shared/tree.js';
import type { Roster } from '../roster.js';
import type { RunFolder } from '../storage/run-folder.js';
import type { OpenRound } from '../storage/storage.js';
import type { Accepted } from './asker.js';

/** A sum that can no longer be done over: its survivors are fixed, or it has been opened or noised. */
export interface Entry {
  readonly task: string;
  readonly accepted: readonly Accepted[];
  readonly sealed?: Extract<Collector, { stage: 'unmask' }>;
  readonly released?: { readonly values: Values<Fields>; readonly clipped: number };
}

/**
 * What a repeat of the open round must do the same. A second secure sum over other clients would give away the
 * difference, and a second draw of noise would spend privacy twice. Nothing is stored for a round that has neither.
 */
export class Journal {
  constructor(
    private readonly folder: RunFolder,
    private readonly roster: Roster,
    private open: OpenRound,
  ) {}

  get account(): Account | undefined {
    return this.open.account;
  }

  /** How many sums of this round the account has been charged for. */
  get charges(): number {
    return this.open.charges;
  }

  async read(turn: number): Promise<Entry | undefined> {
    const digest = this.open.entries[turn];
    return digest ? (decodeTree(await this.folder.blobs.get(digest)) as Entry) : undefined;
  }

  /** Stores the entry and its charge together. */
  async write(turn: number, entry: Entry, charged?: Account): Promise<void> {
    const entries = { ...this.open.entries, [turn]: await this.folder.blobs.put(encodeTree(entry)) };
    const open = { ...this.open, entries, ...(charged && { account: charged, charges: this.charges + 1 }) };
    await this.roster.commit(new Map(), (members) => this.folder.store.saveOpenRound(open, members));
    this.open = open;
  }
}
