import * as z from 'zod';
import type { Compute } from '../../kernels/index.js';
import type { LanguageModelLoss, LoadedModel, Sequence, TrainingExample } from '../../models/index.js';
import {
  type Client,
  type Field,
  type RoundInfo,
  range,
  records,
  type SeededRandom,
  type TextRecord,
} from '../index.js';

/** A teacher or a student: a loaded model, with the resources of the client or server that holds it. */
export interface Party extends RoundInfo, Pick<Client<unknown>, 'redact'> {
  readonly loaded: LoadedModel;
  readonly compute: Compute;
  readonly random: SeededRandom;
  /** The client's own records. The server has none. */
  readonly privateRecords?: readonly TextRecord[];
}

/** A teacher as a sample selector sees it. */
export interface TeacherPeer<Offer> {
  readonly id: string;
  /** Its negative log-likelihood of each sample's answer. */
  readonly losses: ArrayLike<number>;
  readonly offer: Offer;
}

/** A sample of the pool, and the peer to learn it from, as indices. */
export interface SelectedSample {
  readonly sample: number;
  readonly peer: number;
}

/** The loss falls by `weight` times the answer's log-probability. */
export interface WeightedSequence extends Sequence {
  readonly weight: number;
}

/** Further terms for a batch's loss, for each of its items, given the model as it stands. */
export type ExtraLoss = (batch: readonly SelectedSample[], loaded: LoadedModel) => Promise<WeightedSequence[][]>;

/** The host's loss for one student. */
export interface HostLoss {
  readonly computeLoss: LanguageModelLoss;
  buildExamples(batch: readonly SelectedSample[], extraTerms?: WeightedSequence[][]): TrainingExample[];
}

/** What one student trains on in one round. */
export interface SampleSelection<Memory> {
  readonly items: readonly SelectedSample[];
  /** The items of one epoch, in which some may repeat or be missing. By default each comes once. */
  drawEpoch?(): readonly SelectedSample[];
  readonly extraLoss?: ExtraLoss;
  /** What the student keeps for the next round. It never travels. */
  readonly memory?: Memory;
}

/** Where LaDa changes FedMKT or FedCoLLM: a selector chooses the samples, and may add terms to the loss. */
export interface SampleSelector<Offer = unknown, Memory = unknown> {
  /** The offer is what the selector sends from a teacher to a student, beside the top-k probabilities. */
  readonly offerField: Field<Offer>;
  createOffer(teacher: Party): Promise<Offer>;
  /** Those of a client's own records that it may train on, if the selector holds some out. */
  selectTrainingRecords?(records: readonly TextRecord[], memory: Memory | undefined): readonly TextRecord[];
  selectSamples(
    student: Party,
    peers: readonly TeacherPeer<Offer>[],
    memory: Memory | undefined,
    hostLoss: HostLoss,
  ): Promise<SampleSelection<Memory>>;
}

/** For each sample, the peer with the lowest loss on it among those that `isSelected` allows, if there is one. */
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

/** Plain FedMKT and FedCoLLM train on the whole pool, and add nothing to the loss. */
export const wholePoolSelector: SampleSelector<null, undefined> = {
  offerField: records(z.null(), { maxBytes: 16 }),
  createOffer: async () => null,
  selectSamples: async (_, peers) => ({ items: selectFromBestPeer(peers) }),
};
