import * as z from 'zod';
import type { TextRecord } from '../../datasets/text-records.js';
import type { RoundInfo } from '../../domains/language/verifier-rewards.js';
import type { Client } from '../../federation/contract.js';
import { type Field, records } from '../../federation/fields.js';
import type { Compute } from '../../kernels/engine.js';
import type { LoadedModel } from '../../models/language/loaded-model.js';
import type { Sequence } from '../../models/language/packing.js';
import { range } from '../../shared/math.js';
import type { SeededRandom } from '../../shared/random/seeded.js';

/** A model that teaches or learns, where it lives. */
export interface Party extends RoundInfo, Pick<Client<unknown>, 'redact'> {
  readonly loaded: LoadedModel;
  readonly compute: Compute;
  readonly random: SeededRandom;
  /** The client's own records. The server has none. */
  readonly privateRecords?: readonly TextRecord[];
}

/** A teacher as a plug-in sees it. */
export interface TeacherPeer<Offer> {
  readonly id: string;
  /** Its negative log-likelihood of each sample's answer. */
  readonly losses: ArrayLike<number>;
  readonly offer: Offer;
}

/** A sample of the pool, and the peer to learn it from, by their numbers. */
export interface SelectedSample {
  readonly sample: number;
  readonly peer: number;
}

/** The loss falls by `weight` times the answer's log-probability. */
export interface WeightedSequence extends Sequence {
  readonly weight: number;
}

/** What one learner studies in one round. */
export interface SampleSelection<Memory> {
  readonly items: readonly SelectedSample[];
  /** Further terms for a batch's loss, for each of its items. */
  extraLoss?(batch: readonly SelectedSample[]): Promise<WeightedSequence[][]>;
  /** What the learner keeps for the next round. It never travels. */
  readonly memory?: Memory;
}

/** The place at which a plug-in wraps a host: it chooses the samples, and may add to the loss. */
export interface SampleSelector<Offer = unknown, Memory = unknown> {
  /** Travels from a teacher to a learner, beside the host's knowledge. */
  readonly offerField: Field<Offer>;
  createOffer(teacher: Party): Promise<Offer>;
  selectSamples(
    student: Party,
    peers: readonly TeacherPeer<Offer>[],
    memory: Memory | undefined,
  ): Promise<SampleSelection<Memory>>;
}

/** Each sample that any peer is `isSelected` for, from the one of those that has the lowest loss on it. */
export function selectFromBestPeer(
  peers: readonly TeacherPeer<unknown>[],
  isSelected: (item: SelectedSample) => boolean = () => true,
): SelectedSample[] {
  return range(peers[0].losses.length).flatMap((sample) =>
    range(peers.length)
      .map((peer) => ({ sample, peer }))
      .filter(isSelected)
      .sort((a, b) => peers[a.peer].losses[sample] - peers[b.peer].losses[sample])
      .slice(0, 1),
  );
}

/** A host on its own: the whole pool, and nothing added. */
export const wholePoolSelector: SampleSelector<null, undefined> = {
  offerField: records(z.null(), { maxBytes: 16 }),
  createOffer: async () => null,
  selectSamples: async (_, peers) => ({ items: selectFromBestPeer(peers) }),
};
