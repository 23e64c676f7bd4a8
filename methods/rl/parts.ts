import type { TextRecord } from '../../datasets/texts.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import type { Traced } from '../../kernels/graph/trace.js';
import type { LoadedModel } from '../../models/language/loaded.js';
import type { LanguageModel } from '../../models/language/model.js';
import type { Sequence } from '../../models/language/packing.js';
import type { Sample } from '../../models/language/sampling.js';
import type { Scores } from '../../models/language/scoring.js';
import type { Columns } from '../../models/language/trainer.js';
import type { SeededRandom } from '../../shared/random.js';
import type { Client, Federation, Language, Metrics } from '../contract.js';

/** One response to one prompt. */
export interface Rollout extends Sequence, Readonly<Omit<Sample, 'answer'>> {
  readonly text: string;
  /** Each token's log-probability under the model that the client began with, if the loss has a use for that. */
  readonly reference?: readonly number[];
}

export interface Drawn {
  readonly record: TextRecord;
  readonly rollouts: readonly Rollout[];
}

/** The responses to one prompt, which are judged against each other. */
export interface Group extends Drawn {
  readonly rewards: readonly number[];
}

/** A response as the loss takes it. `columns` holds whatever else the loss reads. */
export interface Experience extends Sequence, Pick<Rollout, 'logProbs' | 'reference'> {
  readonly advantage: number;
  readonly columns?: Columns;
}

/** Sums over a round's clients, by name. */
export type Totals = Readonly<Record<string, number>>;

/** Plain data that parts keep from round to round, each under a name of its own. */
export type Memory = Record<string, unknown>;

/** One client in one round, as every part sees it. */
export interface Turn {
  readonly client: Client<unknown, Language>;
  readonly policy: LoadedModel;
  /** Keyed by seed, round and client, and not by task, so that every method draws alike. */
  readonly random: SeededRandom;
  /** Public prompts that the server drew for everyone. */
  readonly offered: readonly TextRecord[];
  /** The client's own. Change it in place. */
  readonly memory: Memory;
  /** What `remember` last returned on the server. */
  readonly notes: Totals;
  /** Adds to one of the totals that go to the server. */
  count(name: string, amount: number): void;
}

export interface Loss {
  /** An update maximises the sum of its terms, divided by the number of these. */
  readonly per: 'rollout' | 'token';
  /**
   * A term for each response, and any amounts to count, all [sequences]. Beside an experience's own, the columns are
   * `advantage`, `old` (the log-probabilities at sampling), `reference`, and `update` (the steps so far in this round).
   */
  terms(
    scores: Scores,
    columns: Traced,
    companions: Readonly<Record<string, Scores>>,
  ): Traced & { readonly terms: Tensor };
}

/** The replaceable parts of the loop, in the order in which they run. An exchange of rollouts stands before `advantages`. */
export interface Parts {
  /** `attempt` counts from 0, and rises with each refill. */
  choosePrompts(turn: Turn, attempt: number): readonly TextRecord[];
  sample(turn: Turn, records: readonly TextRecord[], random: SeededRandom): Promise<Drawn[]>;
  reward(turn: Turn, drawn: readonly Drawn[]): Promise<Group[]>;
  /** Groups that are not kept are drawn again, up to `refills` times. */
  keeps(group: Group): boolean;
  readonly refills: number;
  advantages(group: Group, turn: Turn): Experience[];
  /** The mini-batches, each of which makes one update. */
  select(turn: Turn, experiences: readonly Experience[]): (readonly Experience[])[];
  readonly loss: Loss;
  /** Models that read the policy's responses, for the loss. One that learns is averaged like the policy, or stays on its client. */
  readonly companions: Readonly<
    Record<string, { readonly model: LanguageModel; readonly role: 'frozen' | 'shared' | 'local' }>
  >;
  afterUpdate(turn: Turn, experiences: readonly Experience[]): Promise<void>;
  /** Names that parts count, beside the loop's own. */
  readonly totals: readonly string[];
  /** On the server, after a round: metrics from those totals. */
  review(totals: Totals, federation: Pick<Federation, 'round' | 'warn'>): Metrics;
  /** On the server, after a round: the notes for the next. */
  remember(notes: Totals, totals: Totals): Totals;
}
