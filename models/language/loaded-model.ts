import type { Compute, Workspace } from '../../kernels/engine.js';
import type { Traced } from '../../kernels/graph/trace.js';
import { inputError } from '../../shared/errors.js';
import { total } from '../../shared/math.js';
import type { Tensors } from '../../shared/tensor/tensor.js';
import { Pass } from '../nn/layer.js';
import { Decoding } from './decoding.js';
import { planDecoding, requireMemory } from './memory-plan.js';
import type { LanguageModel } from './model.js';
import type { Sequence } from './packing.js';
import { PlannedStep } from './planned-step.js';
import { type Sample, type Sampling, sampleAnswers, selectTopTokens, type TopTokens } from './sampling.js';
import type { Scores } from './scoring.js';

/**
 * A language model on the device, for the length of a task. It always uses the current weights, including a `Trainer`'s
 * updates.
 */
export class LoadedModel {
  readonly decoding: Decoding;
  #scoreStep: PlannedStep<'logProbs' | 'hits'> | undefined;

  private constructor(
    readonly model: LanguageModel,
    readonly workspace: Workspace,
    readonly memoryBytes: number | undefined,
  ) {
    // Other models must keep sampling to the same bits as in release 0.1.0, which had no quantised ones.
    const usesInferenceOps = model.checkpoint?.manifest.quantized !== undefined;
    this.decoding = new Decoding(workspace, model.decoder, { usesInferenceOps });
  }

  static async load(compute: Compute, model: LanguageModel, weights: Tensors): Promise<LoadedModel> {
    return new LoadedModel(model, await compute.load({ ...(await model.frozen()), ...weights }), compute.memoryBytes);
  }

  weights(): Promise<Tensors> {
    return this.workspace.read(Object.keys(this.model.tensors));
  }

  /** Samples answers to each prompt. A prompt must leave room in the context for at least one token. */
  async sample(prompts: readonly (readonly number[])[], sampling: Sampling): Promise<Sample[][]> {
    const { decoder, tokenizer, name, checkpoint } = this.model;
    if (decoder.architecture.rewards)
      throw inputError(`${name} is a reward model: it scores answers, and writes none.`);
    const stops = [tokenizer.end, ...decoder.architecture.stops, ...(sampling.stops ?? [])];
    const tokens = prompts.reduce((longest, { length }) => Math.max(longest, length), 1);
    requireMemory(this.model, { tokens, scored: 1, trains: false }, this.memoryBytes);
    const isWithinBudget = planDecoding(this.model, this.memoryBytes);
    const samples = await sampleAnswers(
      this.decoding,
      { ...decoder.architecture, stops },
      prompts,
      sampling,
      isWithinBudget,
    );
    // Decoding a quantised model rounds activations too, and training does not. At temperature 1 the log-probabilities
    // are the policy's own and may enter a ratio, so they must be those that training computes.
    const mayEnterRatio = (sampling.temperature ?? 1) === 1;
    return checkpoint?.manifest.quantized && mayEnterRatio ? this.#rescore(prompts, samples) : samples;
  }

  async #rescore(prompts: readonly (readonly number[])[], samples: Sample[][]): Promise<Sample[][]> {
    const scores = await this.score(
      samples.flatMap((group, i) => group.map(({ answer }) => ({ prompt: prompts[i], answer }))),
    );
    let next = 0;
    return samples.map((group) => group.map((sample) => ({ ...sample, logProbs: scores[next++].logProbs })));
  }

  /** A step that computes `body` from the model's scores, and takes no gradient. */
  planStep<Output extends string>(body: (scores: Scores, batch: Traced) => Traced<Output>): PlannedStep<Output> {
    const { model, workspace, memoryBytes } = this;
    return new PlannedStep({
      workspace,
      memoryBytes,
      models: [{ model, trains: false }],
      body: (score, batch, trace) => body(score(model.decoder, new Pass(trace)), batch),
    });
  }

  /** For each answer, the log-probability of each token, and how many of them were the model's first choice. */
  async score(sequences: readonly Sequence[]): Promise<{ logProbs: number[]; hits: number }[]> {
    this.#scoreStep ??= this.planStep(({ logProbs, likeliest, mask }, { targets }) => ({
      logProbs,
      hits: likeliest.equal(targets).cast('float32').mul(mask).sum({ axis: 1 }),
    }));
    const scores = [];
    for await (const { members, outputs } of this.#scoreStep.run(sequences)) {
      const { logProbs, hits } = outputs;
      for (const [i, { answer }] of members.entries()) {
        const start = i * logProbs.shape[1];
        scores.push({ logProbs: Array.from(logProbs.data.subarray(start, start + answer.length)), hits: hits.data[i] });
      }
    }
    return scores;
  }

  /** For each answer, its log-probability and the model's `count` likeliest tokens at each of its positions. */
  async alternatives(
    sequences: readonly Sequence[],
    count: number,
  ): Promise<{ logProb: number; places: TopTokens[] }[]> {
    const { vocabulary } = this.model.decoder.architecture;
    const step = this.planStep(({ logits }) => ({ all: logits.logSoftmax() }));
    const results = [];
    for await (const { members, packed, outputs } of step.run(sequences)) {
      for (const [i, { answer }] of members.entries()) {
        const rows = answer.map((_, t) => {
          const start = packed.at.data[i * packed.at.shape[1] + t] * vocabulary;
          return outputs.all.data.subarray(start, start + vocabulary);
        });
        results.push({
          logProb: total(rows.map((row, t) => row[answer[t]])),
          places: rows.map((row) => selectTopTokens(row, count)),
        });
      }
    }
    return results;
  }

  /** The last-layer state at each token of each sequence but its last. */
  async states(sequences: readonly Sequence[]): Promise<number[][][]> {
    const { width } = this.model.decoder.architecture;
    const step = this.planStep(({ states }) => ({ states }));
    const fullSequences = sequences.map(({ prompt: [first, ...rest], answer }) => ({
      prompt: [first],
      answer: [...rest, ...answer],
    }));
    const results = [];
    for await (const { members, outputs } of step.run(fullSequences)) {
      const { data, shape } = outputs.states;
      const stateAt = (position: number) => Array.from(data.subarray(position * width, (position + 1) * width));
      results.push(...members.map(({ answer }, i) => answer.map((_, t) => stateAt(i * shape[1] + t))));
    }
    return results;
  }

  /** The mean of the last-layer states of each text. */
  async meanStates(texts: readonly (readonly number[])[]): Promise<Float32Array[]> {
    const { width } = this.model.decoder.architecture;
    const step = this.planStep(({ states, mask }) => {
      const tokenMask = mask.reshape([...mask.shape, 1]);
      return {
        means: states
          .mul(tokenMask)
          .sum({ axis: 1 })
          .div(tokenMask.sum({ axis: 1 })),
      };
    });
    // States are returned for the positions that predict an answer's tokens, so a dummy token is appended to get the
    // last.
    const sequences = texts.map(([first, ...rest]) => ({ prompt: [first], answer: [...rest, first] }));
    const results = [];
    for await (const { members, outputs } of step.run(sequences)) {
      const { means } = outputs;
      results.push(...members.map((_, i) => means.data.slice(i * width, (i + 1) * width) as Float32Array));
    }
    return results;
  }
}
