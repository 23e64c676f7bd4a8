import type { Compute, Step, Workspace } from '../../kernels/engine.js';
import { inputError } from '../../shared/errors.js';
import { total } from '../../shared/math.js';
import type { Tensors } from '../../shared/tensor/tensor.js';
import { Pass } from '../nn/layer.js';
import { Decoding } from './decoding.js';
import type { LanguageModel } from './model.js';
import { packedInputs, packIntoBatches, type Sequence } from './packing.js';
import { type Sample, type Sampling, sampleAnswers, selectTopTokens, type TopTokens } from './sampling.js';
import { traceScores } from './scoring.js';

/**
 * A language model on the device, for the length of a task. It always uses the current weights, including a `Trainer`'s
 * updates.
 */
export class LoadedModel {
  readonly decoding: Decoding;
  #scoreStep: Step<typeof packedInputs, 'logProbs' | 'hits'> | undefined;

  private constructor(
    readonly model: LanguageModel,
    readonly workspace: Workspace,
  ) {
    this.decoding = new Decoding(workspace, model.decoder);
  }

  static async load(compute: Compute, model: LanguageModel, weights: Tensors): Promise<LoadedModel> {
    return new LoadedModel(model, await compute.load({ ...(await model.frozen()), ...weights }));
  }

  weights(): Promise<Tensors> {
    return this.workspace.read(Object.keys(this.model.tensors));
  }

  /** Samples answers to each prompt. A prompt must leave room in the context for at least one token. */
  sample(prompts: readonly (readonly number[])[], sampling: Sampling): Promise<Sample[][]> {
    const { decoder, tokenizer, name } = this.model;
    if (decoder.architecture.rewards)
      throw inputError(`${name} is a reward model: it scores answers, and writes none.`);
    const stops = [tokenizer.end, ...decoder.architecture.stops, ...(sampling.stops ?? [])];
    return sampleAnswers(this.decoding, { ...decoder.architecture, stops }, prompts, sampling);
  }

  /** For each answer, the log-probability of each token, and how many of them were the model's first choice. */
  async score(sequences: readonly Sequence[]): Promise<{ logProbs: number[]; hits: number }[]> {
    const { decoder } = this.model;
    this.#scoreStep ??= this.workspace.step(packedInputs, (batch, trace) => {
      const { logProbs, logits, mask } = traceScores(decoder, batch, new Pass(trace));
      return {
        logProbs,
        hits: logits.argmax().gather(batch.at).equal(batch.targets).cast('float32').mul(mask).sum({ axis: 1 }),
      };
    });
    const scores = [];
    for (const { members, packed } of packIntoBatches(sequences, decoder.architecture)) {
      const { logProbs, hits } = await this.#scoreStep(packed);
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
    const { decoder } = this.model;
    const { vocabulary } = decoder.architecture;
    const step = this.workspace.step(packedInputs, (batch, trace) => ({
      all: traceScores(decoder, batch, new Pass(trace)).logits.logSoftmax(),
    }));
    const results = [];
    for (const { members, packed } of packIntoBatches(sequences, decoder.architecture)) {
      const { all } = await step(packed);
      for (const [i, { answer }] of members.entries()) {
        const rows = answer.map((_, t) => {
          const start = packed.at.data[i * packed.at.shape[1] + t] * vocabulary;
          return all.data.subarray(start, start + vocabulary);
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
    const { decoder } = this.model;
    const { width } = decoder.architecture;
    const step = this.workspace.step(packedInputs, (batch, trace) => ({
      states: traceScores(decoder, batch, new Pass(trace)).states,
    }));
    const fullSequences = sequences.map(({ prompt: [first, ...rest], answer }) => ({
      prompt: [first],
      answer: [...rest, ...answer],
    }));
    const results = [];
    for (const { members, packed } of packIntoBatches(fullSequences, decoder.architecture)) {
      const { data, shape } = (await step(packed)).states;
      const stateAt = (position: number) => Array.from(data.subarray(position * width, (position + 1) * width));
      results.push(...members.map(({ answer }, i) => answer.map((_, t) => stateAt(i * shape[1] + t))));
    }
    return results;
  }

  /** The mean of the last-layer states of each text. */
  async meanStates(texts: readonly (readonly number[])[]): Promise<Float32Array[]> {
    const { decoder } = this.model;
    const { width } = decoder.architecture;
    const step = this.workspace.step(packedInputs, (batch, trace) => {
      const { states, mask } = traceScores(decoder, batch, new Pass(trace));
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
    for (const { members, packed } of packIntoBatches(sequences, decoder.architecture)) {
      const { means } = await step(packed);
      results.push(...members.map((_, i) => means.data.slice(i * width, (i + 1) * width) as Float32Array));
    }
    return results;
  }
}
