import type { Client, Domain, Federation, Metrics, Setup, Task } from '../../federation/contract.js';
import type { Field, FieldValues, metric, tensors } from '../../federation/fields.js';
import type { FitOptions, WeightPenalty } from '../../models/training/learner.js';
import type { Tensors } from '../../shared/tensor/tensor.js';

/** The server's state. Checkpoints store these keys. */
export interface AveragingState<Memory = unknown> {
  readonly weights: Tensors;
  /** For a model that trains in stages: the final weights of the earlier stages that later ones refer to. */
  readonly pinned?: Tensors;
  /** What `serverStep` last returned. */
  readonly memory?: Memory;
  /** What the client selector's `updateBeliefs` last returned. */
  readonly beliefs?: unknown;
}

/** Chooses which members of the cohort train, from metrics that they reported in earlier rounds. */
export interface ClientSelector {
  /** The fields that `measure` adds to a client's reply. The server sees each client's values. */
  readonly fields: Readonly<Record<string, Field<number>>>;
  /** Runs on a selected client before it trains, with the weights that it was sent. */
  measure(client: Client<unknown, Domain>, weights: Tensors): Promise<Metrics>;
  /** Runs on the server. `beliefs` is what `updateBeliefs` returned in the last round, and is undefined in round 1. */
  selectClients(
    federation: Federation<Domain>,
    beliefs: unknown,
  ): {
    readonly clients: readonly string[];
    /** Takes the measurements of the clients whose replies were accepted, in id order. Returns plain data. */
    updateBeliefs(measurements: ReadonlyMap<string, Metrics>): unknown;
  };
}

export type UpdateRequest = Pick<AveragingState, 'weights' | 'pinned'>;
type UpdateRequestFields = { weights: Field<Tensors> };
type UpdateReplyFields = { delta: ReturnType<typeof tensors>; loss: ReturnType<typeof metric> };

/** What a client is sent, how it trains, and how the mean of the replies becomes a change of the model. */
export interface LocalUpdate {
  /** The request has at least `weights`, and the reply at least `delta` and `loss`. */
  readonly task: Task<UpdateRequestFields, UpdateReplyFields>;
  /** Runs on the server, and by default sends the weights as they are. The request is kept in the server's state. */
  prepareRequest?(state: AveragingState, federation: Federation<Domain>): UpdateRequest;
  /** Runs on the server, and by default takes the mean of `delta`. */
  computeDelta?(mean: FieldValues<UpdateReplyFields>, request: UpdateRequest, federation: Federation<Domain>): Tensors;
}

/** The places where a method may depart from FedAvg. */
export interface AveragingHooks<Memory = unknown> {
  /** Changes how a client trains, given the weights that it starts from. FedProx adds its penalty here. */
  localFitOptions?(weights: Tensors): Partial<FitOptions> & WeightPenalty;
  /**
   * The server's optimiser: turns the mean change into a step with the same tensors. `memory` is what it returned in
   * the last round, if any. It gets only the trainable tensors. Statistics and counters are always plainly averaged,
   * because stepping a variance can make it negative.
   */
  serverStep?(delta: Tensors, memory: Memory | undefined): { step: Tensors; memory?: Memory };
  /** By default the whole cohort trains. */
  readonly clientSelector?: ClientSelector;
  /** Replaces `localUpdateTask`. `rankingAveraging` uses it for row weights and stages. */
  createLocalUpdate?(localFitOptions: AveragingHooks['localFitOptions']): LocalUpdate;
}

/** Replaces some of a method's hooks, and may call those that it replaces. */
export type AveragingExtension = (hooks: AveragingHooks, setup: Setup<unknown, Domain>) => AveragingHooks;
