import type { Step } from '../../kernels/engine.js';
import { gradients } from '../../kernels/graph/autodiff.js';
import type { Dim } from '../../kernels/graph/shape.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import type { InputTypes, Trace, Traced } from '../../kernels/graph/trace.js';
import { mapValues, pickBy, withPrefix } from '../../shared/records.js';
import { float32, type HostTensor, type Tensors } from '../../shared/tensor.js';
import { zerosLike } from '../../shared/weights.js';
import { type ParameterSpecs, Pass, variablesOf } from '../layer.js';
import { createOptimizer, type Optimizer, type OptimizerOptions } from '../optimizers.js';
import type { Architecture } from './architecture.js';
import type { LoadedModel } from './loaded.js';
import type { LanguageModel } from './model.js';
import { ANSWER, packedBatches, packedInputs, padded, SEQUENCES, type Sequence } from './packing.js';
import { type Scores, scoresOf } from './scoring.js';

/** A number for the sequence, one for each token of its answer, or equally many for each token. */
type Column = number | readonly number[] | readonly (readonly number[])[];

/** What a loss needs beside the tokens. */
export type Columns = Readonly<Record<string, Column>>;

export interface Lesson extends Sequence {
  /** The same names, and kinds, in every lesson. */
  readonly columns: Columns;
}

/**
 * Some lessons' part of an update's loss, any other scalars to add up over them, and any figures for each. A column arrives as [sequences], or
 * as [sequences, answer] or [sequences, answer, choices] with zeros past an answer's end.
 */
export type Objective = (
  scores: Scores,
  columns: Traced,
  companions: Readonly<Record<string, Scores>>,
) => Traced & { readonly loss: Tensor };

/** Another model with the same vocabulary, which scores the same lessons in the same pass. */
export interface Companion {
  readonly model: LanguageModel;
  readonly weights: Tensors;
  /** If so, it has an optimiser of its own, and its gradient is clipped on its own. */
  readonly trains: boolean;
}

export interface Training {
  readonly optimizer: OptimizerOptions;
  readonly clipNorm?: number;
  /** From an earlier trainer, to carry on. */
  readonly optimizerState?: Tensors;
  readonly objective: Objective;
  readonly companions?: Readonly<Record<string, Companion>>;
  /** Depends on the weights alone, and is added once to each update's loss. It may read `constants`. */
  penalty?(step: { trace: Trace }): Tensor;
  readonly constants?: Tensors;
}

const GRADIENT = 'gradient.';

/** The lengths of a column's axes after the sequences'. */
const axesOf = (column: Column): Dim[] =>
  typeof column === 'number' ? [] : typeof column[0] === 'number' ? [ANSWER] : [ANSWER, column[0].length];

function stack(columns: readonly Column[]): HostTensor {
  const [answer, choices] = axesOf(columns[0]);
  if (!answer) return float32(columns as number[]);
  const [values, [rows, width]] = padded(columns.map((column) => (column as number[][]).flat()));
  return float32(values, typeof choices === 'number' ? [rows, width / choices, choices] : [rows, width]);
}

/** Updates a loaded model. An update may have any number of lessons: their gradients add up on the device, pass by pass. */
export class Trainer {
  #accumulate: Step<InputTypes, string> | undefined;
  #apply: Step<Record<never, never>> | undefined;
  /** One for each model that trains, with its tensors as the workspace names them. */
  readonly #learners: { tensors: ParameterSpecs; optimizer: Optimizer }[];
  readonly #tensors: ParameterSpecs;
  readonly #state: Tensors;

  private constructor(
    private readonly loaded: LoadedModel,
    private readonly training: Training,
  ) {
    const others = Object.entries(training.companions ?? {}).flatMap(([name, { model, trains }]) =>
      trains ? [withPrefix(`${name}.`, model.tensors)] : [],
    );
    this.#learners = [loaded.model.tensors, ...others].map((tensors) => ({
      tensors,
      optimizer: createOptimizer(training.optimizer, tensors, training.clipNorm),
    }));
    this.#tensors = Object.assign({}, loaded.model.tensors, ...others);
    this.#state = Object.assign({}, ...this.#learners.map(({ optimizer }) => optimizer.state));
  }

  static async create(loaded: LoadedModel, training: Training): Promise<Trainer> {
    const trainer = new Trainer(loaded, training);
    for (const [name, { model, weights }] of Object.entries(training.companions ?? {}))
      await loaded.workspace.write(withPrefix(`${name}.`, { ...(await model.frozen()), ...weights }));
    const sums = withPrefix(GRADIENT, zerosLike(trainer.#tensors));
    await loaded.workspace.write({ ...trainer.#state, ...training.optimizerState, ...training.constants, ...sums });
    return trainer;
  }

  /** One step of the optimiser. Returns the objective's totals as they were before it, and gives `onLesson` each lesson's own figures. */
  async update(
    lessons: readonly Lesson[],
    onLesson?: (index: number, figures: Record<string, number>) => void,
  ): Promise<Record<string, number>> {
    const totals: Record<string, number> = {};
    let done = 0;
    const example = lessons[0]?.columns ?? {};
    const choices = Math.max(1, ...Object.values(example).map((column) => Number(axesOf(column)[1] ?? 1)));
    for (const { members, packed } of packedBatches(lessons, this.#largest(), choices)) {
      this.#accumulate ??= this.#traceGradients(example);
      const columns = mapValues(example, (_, name) => stack(members.map((lesson) => lesson.columns[name])));
      const results = await this.#accumulate({ ...columns, ...packed });
      const each = pickBy(results, ({ shape }) => shape.length > 0);
      for (const [name, { data }] of Object.entries(results))
        if (!(name in each)) totals[name] = (totals[name] ?? 0) + data[0];
      for (const i of members.keys())
        onLesson?.(
          done++,
          mapValues(each, ({ data }) => data[i]),
        );
    }
    this.#apply ??= this.#traceStep();
    await this.#apply({});
    return totals;
  }

  /** Of every model that trains. A companion's names begin with its own and a dot. */
  weights(): Promise<Tensors> {
    return this.loaded.workspace.read(Object.keys(this.#tensors));
  }

  optimizerState(): Promise<Tensors> {
    return this.loaded.workspace.read(Object.keys(this.#state));
  }

  /** A batch must fit whichever model is largest in each respect. */
  #largest(): Architecture {
    const all = [this.loaded, ...Object.values(this.training.companions ?? {})].map(
      ({ model }) => model.decoder.architecture,
    );
    const most = (key: 'width' | 'inner' | 'heads' | 'layers') => Math.max(...all.map((each) => each[key]));
    return { ...all[0], width: most('width'), inner: most('inner'), heads: most('heads'), layers: most('layers') };
  }

  #traceGradients(example: Columns): Step<InputTypes, string> {
    const { workspace, model } = this.loaded;
    const { objective, companions = {} } = this.training;
    const columns = mapValues(example, (column) => ({
      dtype: 'float32' as const,
      shape: [SEQUENCES, ...axesOf(column)],
    }));
    return workspace.step({ ...columns, ...packedInputs }, (batch, trace) => {
      const pass = new Pass(trace);
      const theirs = mapValues(companions, (other, name) => scoresOf(other.model.decoder, batch, pass.within(name)));
      const totals = objective(scoresOf(model.decoder, batch, pass), batch, theirs);
      for (const [name, slope] of Object.entries(gradients(totals.loss, variablesOf(trace, this.#tensors))))
        trace.assign(GRADIENT + name, trace.variable(GRADIENT + name).add(slope));
      return totals;
    }) as Step<InputTypes, string>;
  }

  #traceStep(): Step<Record<never, never>> {
    const { penalty } = this.training;
    return this.loaded.workspace.step({}, (_, trace) => {
      const sums = mapValues(this.#tensors, (_spec, name) => trace.variable(GRADIENT + name));
      const more = penalty && gradients(penalty({ trace }), variablesOf(trace, this.#tensors));
      for (const { tensors, optimizer } of this.#learners)
        optimizer.follow(mapValues(tensors, (_spec, name) => (more ? sums[name].add(more[name]) : sums[name])));
      for (const [name, { shape }] of Object.entries(sums))
        trace.assign(GRADIENT + name, trace.constant(0).broadcastTo(shape));
    });
  }
}
