import * as z from 'zod';
import type { TextRecord } from '../../datasets/texts.js';
import type { Compute } from '../../kernels/engine.js';
import type { LoadedModel } from '../../models/language/loaded.js';
import type { Sequence } from '../../models/language/packing.js';
import { type Field, records } from '../../shared/fields.js';
import type { SeededRandom } from '../../shared/random.js';
import { range } from '../../shared/records.js';
import type { Occasion } from '../common/judging.js';
import type { Client } from '../contract.js';

/** A model that teaches or learns, where it lives. */
export interface Side extends Occasion, Pick<Client<unknown>, 'redact'> {
  readonly loaded: LoadedModel;
  readonly compute: Compute;
  readonly random: SeededRandom;
  /** The client's own records. The server has none. */
  readonly own?: readonly TextRecord[];
}

/** A teacher as a plug-in sees it. */
export interface Peer<Offer> {
  readonly id: string;
  /** Its negative log-likelihood of each sample's answer. */
  readonly losses: ArrayLike<number>;
  readonly offer: Offer;
}

/** A sample of the pool, and the peer to learn it from, by their numbers. */
export interface Item {
  readonly sample: number;
  readonly peer: number;
}

/** The loss falls by `weight` times the answer's log-probability. */
export interface Weighted extends Sequence {
  readonly weight: number;
}

/** What one learner studies in one round. */
export interface Curriculum<Memory> {
  readonly items: readonly Item[];
  /** Further terms for a batch's loss, for each of its items. */
  extraLoss?(batch: readonly Item[]): Promise<Weighted[][]>;
  /** What the learner keeps for the next round. It never travels. */
  readonly memory?: Memory;
}

/** The place at which a plug-in wraps a host: it chooses the samples, and may add to the loss. */
export interface Allocator<Offer = unknown, Memory = unknown> {
  /** Travels from a teacher to a learner, beside the host's knowledge. */
  readonly field: Field<Offer>;
  offer(teacher: Side): Promise<Offer>;
  plan(learner: Side, peers: readonly Peer<Offer>[], memory: Memory | undefined): Promise<Curriculum<Memory>>;
}

/** Each sample that any peer is `chosen` for, from the one of those that has the lowest loss on it. */
export function fromBestPeer(peers: readonly Peer<unknown>[], chosen: (item: Item) => boolean = () => true): Item[] {
  return range(peers[0].losses.length).flatMap((sample) =>
    range(peers.length)
      .map((peer) => ({ sample, peer }))
      .filter(chosen)
      .sort((a, b) => peers[a.peer].losses[sample] - peers[b.peer].losses[sample])
      .slice(0, 1),
  );
}

/** A host on its own: the whole pool, and nothing added. */
export const wholePool: Allocator<null, undefined> = {
  field: records(z.null(), { maxBytes: 16 }),
  offer: async () => null,
  plan: async (_, peers) => ({ items: fromBestPeer(peers) }),
};
