import type { Compute, Step, Workspace } from '../../kernels/engine.js';
import type { Tensors } from '../../shared/tensor.js';
import { Pass } from '../layer.js';
import { Decoding } from './decoding.js';
import type { LanguageModel } from './model.js';
import { packedBatches, packedInputs, type Sequence } from './packing.js';
import { type Sample, type Sampling, sampleAnswers } from './sampling.js';
import { scoresOf } from './scoring.js';

/** A language model on the device, for the length of a task. It always answers with the weights as training has left them. */
export class LoadedModel {
  readonly decoding: Decoding;
  #score: Step<typeof packedInputs, 'logProbs' | 'hits'> | undefined;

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

  /** Each prompt must leave room in the context for one token. */
  sample(prompts: readonly (readonly number[])[], sampling: Sampling): Promise<Sample[][]> {
    const { decoder, tokenizer } = this.model;
    const stops = [tokenizer.end, ...decoder.architecture.stops];
    return sampleAnswers(this.decoding, { ...decoder.architecture, stops }, prompts, sampling);
  }

  /** For each answer, the log-probability of each token, and how many of them were the model's first choice. */
  async score(sequences: readonly Sequence[]): Promise<{ logProbs: number[]; hits: number }[]> {
    const { decoder } = this.model;
    this.#score ??= this.workspace.step(packedInputs, (batch, trace) => {
      const { logProbs, logits, mask } = scoresOf(decoder, batch, new Pass(trace));
      return {
        logProbs,
        hits: logits.argmax().gather(batch.at).equal(batch.targets).cast('float32').mul(mask).sum({ axis: 1 }),
      };
    });
    const scores = [];
    for (const { members, packed } of packedBatches(sequences, decoder.architecture)) {
      const { logProbs, hits } = await this.#score(packed);
      for (const [i, { answer }] of members.entries()) {
        const start = i * logProbs.shape[1];
        scores.push({ logProbs: Array.from(logProbs.data.subarray(start, start + answer.length)), hits: hits.data[i] });
      }
    }
    return scores;
  }
}
