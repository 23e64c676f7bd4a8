import type { Step, Workspace } from '../../kernels/engine.js';
import { collectAncestors, type InputTypes, type Trace, type Traced } from '../../kernels/graph/trace.js';
import type { HostTensor, Tensors } from '../../shared/tensor/tensor.js';
import type { Pass } from '../nn/layer.js';
import type { Decoder } from './decoder.js';
import { type MemoryPlan, type MemorySaving, type PassWork, planMemory } from './memory-plan.js';
import { measureLongest, type PackedBatch, packedInputs, packIntoBatches, type Sequence } from './packing.js';
import { type Scores, traceScores } from './scoring.js';

export interface PlannedStepOptions<Output extends string> {
  readonly workspace: Workspace;
  readonly memoryBytes: number | undefined;
  readonly models: PassWork['models'];
  /** Its inputs beside the packed batch. */
  readonly inputs?: InputTypes;
  /** `score` traces one model's pass over the batch. */
  body(score: (decoder: Decoder, pass: Pass) => Scores, batch: Traced, trace: Trace): Traced<Output>;
}

export interface PassResult<S, Output extends string> {
  readonly members: readonly S[];
  readonly packed: PackedBatch;
  readonly outputs: Readonly<Record<Output, HostTensor>>;
}

/** A step over any number of sequences. It runs them in passes that keep to the memory budget. */
export class PlannedStep<Output extends string> {
  readonly #steps = new Map<MemorySaving, Step<InputTypes, Output>>();
  #readsLogits = false;

  constructor(private readonly options: PlannedStepOptions<Output>) {}

  /** `choices` is how many tokens are scored at each position. `getInputs` gives a pass's other inputs. */
  async *run<S extends Sequence>(
    sequences: readonly S[],
    { choices = 1, getInputs }: { choices?: number; getInputs?(members: readonly S[]): Tensors } = {},
  ): AsyncGenerator<PassResult<S, Output>> {
    if (sequences.length === 0) return;
    // Only tracing the body shows whether it reads the logits, which may change the plan.
    this.#getStep(this.#plan(sequences).saving);
    const plan = this.#plan(sequences);
    const step = this.#getStep(plan.saving);
    const architectures = this.options.models.map(({ model }) => model.decoder.architecture);
    const [widest] = architectures.toSorted((a, b) => b.width - a.width);
    for (const { members, packed } of packIntoBatches(sequences, widest, choices, plan))
      yield { members, packed, outputs: await step({ ...getInputs?.(members), ...packed }) };
  }

  #plan(sequences: readonly Sequence[]): MemoryPlan {
    const { models, memoryBytes } = this.options;
    return planMemory({ models, readsLogits: this.#readsLogits }, measureLongest(sequences), memoryBytes);
  }

  #getStep(saving: MemorySaving): Step<InputTypes, Output> {
    const step = this.#steps.get(saving) ?? this.#trace(saving);
    this.#steps.set(saving, step);
    return step;
  }

  #trace(saving: MemorySaving): Step<InputTypes, Output> {
    const { workspace, inputs, body } = this.options;
    return workspace.step<InputTypes, Output>({ ...inputs, ...packedInputs }, (batch, trace) => {
      const traced: Scores[] = [];
      const score = (decoder: Decoder, pass: Pass) => {
        const scores = traceScores(decoder, batch as Traced<keyof PackedBatch>, pass, saving);
        traced.push(scores);
        return scores;
      };
      const outputs = body(score, batch, trace);
      const read = new Set(collectAncestors(Object.values(outputs)));
      // Without any saving, all the other scores are computed from the logits.
      if (saving !== 'none') this.#readsLogits = traced.some(({ logits }) => read.has(logits));
      return outputs;
    });
  }
}
