import type { Step } from '../../kernels/engine.js';
import { gradients } from '../../kernels/graph/autodiff.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import type { InputTypes, Trace, Traced } from '../../kernels/graph/trace.js';
import { mapValues, withPrefix } from '../../shared/records.js';
import { float32, type Tensors } from '../../shared/tensor.js';
import { zerosLike } from '../../shared/weights.js';
import { Pass, variablesOf } from '../layer.js';
import { createOptimizer, type Optimizer, type OptimizerOptions } from '../optimizers.js';
import type { LoadedModel } from './loaded.js';
import { ANSWER, packedBatches, packedInputs, padded, SEQUENCES, type Sequence } from './packing.js';
import { type Scores, scoresOf } from './scoring.js';

/** What a loss needs beside the tokens: a number for the sequence, or one for each token of its answer. */
export type Columns = Readonly<Record<string, number | readonly number[]>>;

export interface Lesson extends Sequence {
  /** The same names, and kinds, in every lesson. */
  readonly columns: Columns;
}

/**
 * Some lessons' part of an update's loss, and any other scalars to add up over them. A column arrives as [sequences], or
 * as [sequences, answer] with zeros past an answer's end.
 */
export type Objective = (scores: Scores, columns: Traced) => Traced & { readonly loss: Tensor };

export interface Training {
  readonly optimizer: OptimizerOptions;
  readonly clipNorm?: number;
  /** From an earlier trainer, to carry on. */
  readonly optimizerState?: Tensors;
  readonly objective: Objective;
  /** Depends on the weights alone, and is added once to each update's loss. It may read `constants`. */
  penalty?(step: { trace: Trace }): Tensor;
  readonly constants?: Tensors;
}

const GRADIENT = 'gradient.';

/** Updates a loaded model. An update may have any number of lessons: their gradients add up on the device, pass by pass. */
export class Trainer {
  #accumulate: Step<InputTypes, string> | undefined;
  readonly #apply: Step<Record<never, never>>;

  private constructor(
    private readonly loaded: LoadedModel,
    private readonly optimizer: Optimizer,
    private readonly training: Training,
  ) {
    const { tensors } = loaded.model;
    this.#apply = loaded.workspace.step({}, (_, trace) => {
      const sums = mapValues(tensors, (_spec, name) => trace.variable(GRADIENT + name));
      const more = training.penalty && gradients(training.penalty({ trace }), variablesOf(trace, tensors));
      optimizer.follow(more ? mapValues(sums, (sum, name) => sum.add(more[name])) : sums);
      for (const [name, { shape }] of Object.entries(sums))
        trace.assign(GRADIENT + name, trace.constant(0).broadcastTo(shape));
    });
  }

  static async create(loaded: LoadedModel, training: Training): Promise<Trainer> {
    const { tensors } = loaded.model;
    const optimizer = createOptimizer(training.optimizer, tensors, training.clipNorm);
    const sums = withPrefix(GRADIENT, zerosLike(tensors));
    await loaded.workspace.write({ ...optimizer.state, ...training.optimizerState, ...training.constants, ...sums });
    return new Trainer(loaded, optimizer, training);
  }

  /** One step of the optimiser. Returns the objective's totals, as they were before it. */
  async update(lessons: readonly Lesson[]): Promise<Record<string, number>> {
    const totals: Record<string, number> = {};
    for (const { members, packed } of packedBatches(lessons, this.loaded.model.decoder.architecture)) {
      this.#accumulate ??= this.#trace(members[0].columns);
      const columns = mapValues(members[0].columns, (first, name) => {
        const values = members.map((lesson) => lesson.columns[name]);
        return typeof first === 'number' ? float32(values as number[]) : float32(...padded(values as number[][]));
      });
      for (const [name, { data }] of Object.entries(await this.#accumulate({ ...columns, ...packed })))
        totals[name] = (totals[name] ?? 0) + data[0];
    }
    await this.#apply({});
    return totals;
  }

  optimizerState(): Promise<Tensors> {
    return this.loaded.workspace.read(Object.keys(this.optimizer.state));
  }

  #trace(example: Columns): Step<InputTypes, string> {
    const { workspace, model } = this.loaded;
    const columns = mapValues(example, (value) => ({
      dtype: 'float32' as const,
      shape: typeof value === 'number' ? [SEQUENCES] : [SEQUENCES, ANSWER],
    }));
    return workspace.step({ ...columns, ...packedInputs }, (batch, trace) => {
      const totals = this.training.objective(scoresOf(model.decoder, batch, new Pass(trace)), batch);
      for (const [name, slope] of Object.entries(gradients(totals.loss, variablesOf(trace, model.tensors))))
        trace.assign(GRADIENT + name, trace.variable(GRADIENT + name).add(slope));
      return totals;
    }) as Step<InputTypes, string>;
  }
}
