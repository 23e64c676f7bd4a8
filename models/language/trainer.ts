import type { Step } from '../../kernels/engine.js';
import { gradients } from '../../kernels/graph/autodiff.js';
import type { Dim } from '../../kernels/graph/shape.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import type { Trace, Traced } from '../../kernels/graph/trace.js';
import { mapValues, pickBy, withPrefix } from '../../shared/objects.js';
import type { SeededRandom } from '../../shared/random/seeded.js';
import { float32, type HostTensor, int32, type Tensors } from '../../shared/tensor/tensor.js';
import { type ParameterSpecs, Pass, traceVariables, trainable } from '../nn/layer.js';
import { GradientAccumulator } from '../training/gradient-accumulator.js';
import { createScheduledOptimizer, type OptimizerSettings, type ScheduledOptimizer } from '../training/optimizers.js';
import type { LoadedModel } from './loaded-model.js';
import type { LanguageModel } from './model.js';
import { ANSWER, padRows, SEQUENCES, type Sequence } from './packing.js';
import { PlannedStep } from './planned-step.js';
import type { Scores } from './scoring.js';

/** One number for the sequence, one for each token of its answer, or a fixed number for each token. */
type LossColumn = number | readonly number[] | readonly (readonly number[])[];

/** An example's other inputs to the loss, such as its advantage. */
export type LossColumns = Readonly<Record<string, LossColumn>>;

export interface TrainingExample extends Sequence {
  /** Every example must have the same names, with the same number of axes. */
  readonly columns: LossColumns;
}

/**
 * Computes one micro-batch's part of an update's loss. It may also return other scalars, which are summed over the
 * update, and metrics of shape [sequences]. A column arrives as [sequences], or as [sequences, answer] or [sequences,
 * answer, choices] with zeros past an answer's end.
 */
export type LanguageModelLoss = (
  scores: Scores,
  columns: Traced,
  companions: Readonly<Record<string, Scores>>,
) => Traced & { readonly loss: Tensor };

/** Another model with the same vocabulary, which scores the same examples in the same pass. */
export interface Companion {
  readonly model: LanguageModel;
  readonly weights: Tensors;
  /** Whether it is trained too. It then has its own optimiser, and its gradient is clipped separately. */
  readonly trains: boolean;
}

export interface TrainerOptions extends OptimizerSettings {
  /** Draws the masks of LoRA's dropout. Without it there is no dropout. */
  readonly dropoutRandom?: SeededRandom;
  /** The optimiser's state from an earlier trainer, to continue from. */
  readonly optimizerState?: Tensors;
  readonly computeLoss: LanguageModelLoss;
  readonly companions?: Readonly<Record<string, Companion>>;
  /** Depends on the weights alone, and is added once to each update's loss. It may read `constants`. */
  penalty?(step: { trace: Trace }): Tensor;
  readonly constants?: Tensors;
}

/** The options as release 0.1.0 named them. */
interface ReleasedTrainerOptions extends Omit<TrainerOptions, 'computeLoss'> {
  /** @deprecated Use `computeLoss`. */
  readonly objective: LanguageModelLoss;
}

/** The lengths of a column's axes after the sequences'. */
function columnDims(column: LossColumn): Dim[] {
  if (typeof column === 'number') return [];
  return typeof column[0] === 'number' ? [ANSWER] : [ANSWER, column[0].length];
}

function stackColumns(columns: readonly LossColumn[]): HostTensor {
  const [answer, choices] = columnDims(columns[0]);
  if (!answer) return float32(columns as number[]);
  const [values, [rows, width]] = padRows(columns.map((column) => (column as number[][]).flat()));
  return float32(values, typeof choices === 'number' ? [rows, width / choices, choices] : [rows, width]);
}

/**
 * Trains a loaded language model. An update may have any number of examples: their gradients accumulate on the device.
 */
export class Trainer {
  #accumulateStep: PlannedStep<string> | undefined;
  #applyStep: Step<Record<never, never>> | undefined;
  /** One for each model that trains, with its tensors as the workspace names them. */
  readonly #parameterGroups: { tensors: ParameterSpecs; optimizer: ScheduledOptimizer }[];
  readonly #tensors: ParameterSpecs;
  readonly #optimizerState: Tensors;
  readonly #accumulator: GradientAccumulator;

  private constructor(
    private readonly loaded: LoadedModel,
    private readonly training: TrainerOptions,
  ) {
    const companionTensors = Object.entries(training.companions ?? {}).flatMap(([name, { model, trains }]) =>
      trains ? [withPrefix(`${name}.`, model.tensors)] : [],
    );
    this.#parameterGroups = [loaded.model.tensors, ...companionTensors].map((tensors) => ({
      tensors: trainable(tensors),
      optimizer: createScheduledOptimizer(training, tensors),
    }));
    this.#tensors = Object.assign({}, loaded.model.tensors, ...companionTensors);
    this.#accumulator = new GradientAccumulator(trainable(this.#tensors));
    this.#optimizerState = Object.assign({}, ...this.#parameterGroups.map(({ optimizer }) => optimizer.state));
  }

  static async create(loaded: LoadedModel, options: TrainerOptions | ReleasedTrainerOptions): Promise<Trainer> {
    const training = 'objective' in options ? { ...options, computeLoss: options.objective } : options;
    const trainer = new Trainer(loaded, training);
    for (const [name, { model, weights }] of Object.entries(training.companions ?? {}))
      await loaded.workspace.write(withPrefix(`${name}.`, { ...(await model.frozen()), ...weights }));
    await loaded.workspace.write({
      ...trainer.#optimizerState,
      ...training.optimizerState,
      ...trainer.#parameterGroups[0].optimizer.constants,
      ...training.constants,
      ...trainer.#accumulator.initialState(),
    });
    return trainer;
  }

  /**
   * Takes one optimiser step. Returns the loss's totals from before the step, and passes each example's metrics to
   * `onExample`.
   */
  async update(
    examples: readonly TrainingExample[],
    onExample?: (index: number, metrics: Record<string, number>) => void,
  ): Promise<Record<string, number>> {
    const totals: Record<string, number> = {};
    let exampleIndex = 0;
    const sampleColumns = examples[0]?.columns ?? {};
    const choices = Math.max(1, ...Object.values(sampleColumns).map((column) => Number(columnDims(column)[1] ?? 1)));
    const getInputs = (members: readonly TrainingExample[]) => ({
      ...mapValues(sampleColumns, (_, name) => stackColumns(members.map(({ columns }) => columns[name]))),
      dropoutSeed: int32([this.training.dropoutRandom?.below(2 ** 31) ?? 0], []),
    });
    // The step takes its inputs' shapes from the first example that it gets.
    if (examples.length > 0) this.#accumulateStep ??= this.#planGradients(sampleColumns);
    const passes = this.#accumulateStep ? this.#accumulateStep.run(examples, { choices, getInputs }) : [];
    for await (const { members, outputs: results } of passes) {
      const perExample = pickBy(results, ({ shape }) => shape.length > 0);
      for (const [name, { data }] of Object.entries(results))
        if (!(name in perExample)) totals[name] = (totals[name] ?? 0) + data[0];
      for (const i of members.keys())
        onExample?.(
          exampleIndex++,
          mapValues(perExample, ({ data }) => data[i]),
        );
    }
    this.#applyStep ??= this.#traceOptimizerStep();
    await this.#applyStep({});
    return totals;
  }

  /** The weights of every model that trains. A companion's are prefixed with its name and a dot. */
  weights(): Promise<Tensors> {
    return this.loaded.workspace.read(Object.keys(this.#tensors));
  }

  optimizerState(): Promise<Tensors> {
    return this.loaded.workspace.read(Object.keys(this.#optimizerState));
  }

  #planGradients(sampleColumns: LossColumns): PlannedStep<string> {
    const { workspace, memoryBytes, model } = this.loaded;
    const { computeLoss, companions = {}, dropoutRandom } = this.training;
    const columns = mapValues(sampleColumns, (column) => ({
      dtype: 'float32' as const,
      shape: [SEQUENCES, ...columnDims(column)],
    }));
    return new PlannedStep({
      workspace,
      memoryBytes,
      models: [{ model, trains: true }, ...Object.values(companions)],
      inputs: { ...columns, dropoutSeed: { dtype: 'int32', shape: [] } },
      body: (score, batch, trace) => {
        const trainingPass = new Pass(trace, dropoutRandom && batch.dropoutSeed);
        const companionScores = mapValues(companions, (other, name) =>
          score(other.model.decoder, (other.trains ? trainingPass : new Pass(trace)).within(name)),
        );
        const totals = computeLoss(score(model.decoder, trainingPass), batch, companionScores);
        this.#accumulator.add(totals.loss);
        return totals;
      },
    });
  }

  #traceOptimizerStep(): Step<Record<never, never>> {
    const { penalty } = this.training;
    return this.loaded.workspace.step({}, (_, trace) =>
      this.#accumulator.flush(trace, (sums) => {
        const penaltyGradients =
          penalty && gradients(penalty({ trace }), traceVariables(trace, trainable(this.#tensors)));
        const withPenalty = (name: string) => (penaltyGradients ? sums[name].add(penaltyGradients[name]) : sums[name]);
        for (const { tensors, optimizer } of this.#parameterGroups)
          optimizer.applyGradients(mapValues(tensors, (_spec, name) => withPenalty(name)));
      }),
    );
  }
}
