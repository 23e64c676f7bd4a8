import type { z } from 'zod';
import type { DataSchema, Examples } from '../datasets/schema.js';
import type { Compute } from '../kernels/engine.js';
import type { Classifier, ModelOptions } from '../models/zoo.js';
import type { Fields, SummableFields, Values } from '../shared/fields.js';
import type { SeededRandom } from '../shared/random.js';
import type { Tensors } from '../shared/tensor.js';
import type { Reply } from '../shared/wire.js';
import type { Job } from './job.js';

/** Flat numbers. Shares lie in 0..1. */
export type Metrics = Readonly<Record<string, number>>;

/** What a task's handler has to work with. */
export interface Client<State> {
  readonly id: string;
  /** Numbered from 1. */
  readonly round: number;
  /** The job's model, or that of this client's group. */
  readonly model: Classifier;
  readonly data: { readonly train: Examples; readonly test?: Examples };
  /** What this client kept from its last accepted reply; nothing before its first. */
  readonly state: State | undefined;
  /** Keyed by seed, round, client and task. */
  readonly random: SeededRandom;
  readonly compute: Compute;
}

export interface Outcome<F extends Fields, State> {
  readonly reply: Values<F>;
  /** How much the reply counts in a mean. 1 by default. */
  readonly weight?: number;
  /** Plain data to keep. It never leaves the client, and takes effect only if the round accepts the reply. */
  readonly state?: State;
}

/** Something that the server can ask of a client. */
export interface Task<Request extends Fields = Fields, Response extends Fields = Fields, State = unknown> {
  readonly name: string;
  readonly request: Request;
  readonly reply: Response;
  run(request: Values<Request>, client: Client<State>): Promise<Outcome<Response, State>>;
}

/** Declares a task. To type the client's state, annotate the handler's second parameter: `client: Client<Kept>`. */
export const task = <Request extends Fields, Response extends Fields, State = unknown>(
  declaration: Task<Request, Response, State>,
) => declaration;

/** The same request for everyone, or one for each client. */
export type Ask<F extends Fields> = Values<F> | ((client: string) => Values<F>);

export interface AskOptions {
  /** Only these members of the cohort. */
  readonly among?: readonly string[];
}

/** Replies in the order of their clients' ids. They wait on disk, and each pass over them holds one in memory at a time. */
export interface Collected<F extends Fields> extends AsyncIterable<Reply<F> & { readonly client: string }> {
  readonly clients: readonly string[];
}

/** The server's side of one round. Await each question before asking the next. */
export interface Federation {
  /** Numbered from 1. */
  readonly round: number;
  /** The round's members in id order, less those that missed one of its tasks or were refused. */
  readonly cohort: readonly string[];
  /** How many clients have ever joined the run. */
  readonly population: number;
  /** The server's own test data, if it has any. */
  readonly test?: Examples;
  /** Keyed by seed and round. */
  readonly random: SeededRandom;
  readonly compute: Compute;

  /** The weighted mean of the replies, folded as they arrive. A tensor that some left out is averaged over the rest. */
  mean<Q extends Fields, R extends SummableFields, S>(
    task: Task<Q, R, S>,
    request: Ask<Q>,
    options?: AskOptions,
  ): Promise<Values<R>>;
  /** The sum of the replies, each times its weight. */
  sum<Q extends Fields, R extends SummableFields, S>(
    task: Task<Q, R, S>,
    request: Ask<Q>,
    options?: AskOptions,
  ): Promise<Values<R>>;
  /** Each reply on its own. They can be read until the round ends. */
  collect<Q extends Fields, R extends Fields, S>(
    task: Task<Q, R, S>,
    request: Ask<Q>,
    options?: AskOptions,
  ): Promise<Collected<R>>;

  /** Adds to the round's metrics, or to those of one client. */
  report(metrics: Metrics, client?: string): void;
}

/** Both halves of a method. It keeps nothing in variables: state goes in and comes out, so that any run can resume. */
export interface Method<State = unknown, Kept = unknown> {
  readonly tasks: readonly Task[];
  /** `weights` are the model's starting weights: from the job's file, or else drawn from its seed. */
  initial(start: { weights: Tensors; random: SeededRandom }): State;
  round(state: State, federation: Federation): Promise<State>;
  /** Reports on the state that a round ended with. It must change nothing, since the job decides how often it runs. */
  evaluate?(state: State, federation: Federation): Promise<void>;
  /** The shared model, if there is one. */
  model?(state: State): Tensors;
  /** The model that one client ends with, if it has its own. `model` is needed only if it is not the job's. */
  personalModel?(kept: Kept): { weights: Tensors; model?: ModelOptions };
}

/** The server and every client build the method from the same setup. */
export interface Setup<Options = unknown> {
  readonly job: Job;
  readonly options: Options;
  readonly schema: DataSchema;
  readonly model: Classifier;
  /** The model of each group of clients, by the group's name. */
  readonly groups: ReadonlyMap<string, Classifier>;
}

export interface MethodDefinition<Options extends z.ZodObject = z.ZodObject, State = unknown, Kept = unknown> {
  readonly name: string;
  /** Raise it when tasks or state change in a way that older clients or checkpoints cannot follow. */
  readonly version: number;
  readonly summary: string;
  /** The keys that a job may give beside the name. Use a strict object with defaults. */
  readonly options: Options;
  /** It trains on all the data in one place, so a simulation gives it a single client. */
  readonly pooled?: boolean;
  /** Its clients may have different models. Other methods refuse a job with groups. */
  readonly mixesModels?: boolean;
  create(setup: Setup<z.output<Options>>): Method<State, Kept>;
}

export const defineMethod = <Options extends z.ZodObject, State, Kept>(
  definition: MethodDefinition<Options, State, Kept>,
) => definition;
