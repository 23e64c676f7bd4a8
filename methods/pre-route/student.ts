import { wordsOf } from '../../datasets/words.js';
import { crossEntropy } from '../../kernels/graph/functions.js';
import type { Tensor } from '../../kernels/graph/tensor.js';
import type { Traced } from '../../kernels/graph/trace.js';
import { applying, type ParameterSpecs, type Pass, tensorsOf } from '../../models/layer.js';
import { dropout, embedding, linear } from '../../models/layers.js';
import { hashText } from '../../shared/random.js';
import { range, total } from '../../shared/records.js';
import { paddedLeft, Stream } from '../generative/stream.js';
import { trieOf } from '../generative/trie.js';
import { IdWriter } from '../generative/writer.js';
import type { Run } from '../ranking/steps.js';
import { type Rationale, ROUTES, STEPS } from './guideline.js';
import type { Metadata } from './metadata.js';
import type { Options } from './options.js';

/** With the 7 tokens that it writes, an example has at most 64. */
const [PROMPT_TOKENS, BUCKETS, BEAMS] = [57, 2048, 16];
const WORDS = { title: 6, snippet: 10, question: 36 };

/** The router's words for the metadata, hashed. The last is always the same. */
export function tokensOf({ task, type, length, answerer, ...texts }: Metadata): number[] {
  const sizes =
    length === undefined
      ? []
      : [`length ${Math.round(2 * Math.log2(1 + length))}`, `fits ${length <= answerer.window}`];
  const words = (['title', 'snippet', 'question'] as const).flatMap((field) =>
    wordsOf((texts[field] ?? '').toLowerCase())
      .slice(0, WORDS[field])
      .map((word) => `${field} ${word.replace(/\d+/g, '0')}`),
  );
  return [`task ${task}`, `type ${type}`, ...sizes, ...words, 'end'].map((word) => hashText(word) % BUCKETS);
}

/** A word-level transformer that writes a verdict for each step and then a route, much as a recommender writes a semantic ID. */
export class Student {
  readonly writer: IdWriter;
  readonly tensors: ParameterSpecs;
  readonly #layers;
  readonly #trie;

  constructor(private readonly options: Options) {
    const choices = [
      ...(options.rationales ? STEPS.map(({ verdicts }) => Object.keys(verdicts).length) : []),
      ROUTES.length,
    ];
    const shape = { levels: choices.length, codes: Math.max(...choices) };
    this.writer = new IdWriter(options, shape, PROMPT_TOKENS + shape.levels);
    this.#layers = {
      words: embedding(BUCKETS, options.width, { deviation: 0.02 }),
      dropout: dropout(options.dropout),
      probe: linear(options.width, ROUTES.length),
    };
    this.tensors = { ...this.writer.decoder.tensors, ...tensorsOf(this.#layers) };
    const all = choices.reduce<number[][]>(
      (begun, count) => begun.flatMap((codes) => range(count).map((code) => [...codes, code])),
      [[]],
    );
    this.#trie = trieOf(all.entries());
  }

  codesOf({ verdicts, route }: Rationale): number[] {
    return [...(this.options.rationales ? verdicts : []), ROUTES.indexOf(route)];
  }

  pack(all: readonly Metadata[]) {
    return paddedLeft(all.map(tokensOf), PROMPT_TOKENS);
  }

  /** The `context` after the prompt, the `states` of all its tokens, and the logits that the linear probe gives the routes. */
  read({ tokens, visible }: Traced, pass: Pass) {
    const run = applying(this.#layers, pass);
    const stream = new Stream(this.writer.decoder, pass);
    const states = stream.append(run('dropout', run('words', tokens)), visible);
    const last = states.slice(1, PROMPT_TOKENS - 1, PROMPT_TOKENS).reshape([tokens.shape[0], -1]);
    return { states, context: { ...stream.cache, last }, probe: run('probe', last.stopGradient()) };
  }

  /** The cross-entropy of `ids` [batch, 1, levels] alone, never of the prompt. The probe learns `ideal` beside it, and moves no state. */
  loss({ ids, ideal }: Traced, { context, probe }: ReturnType<Student['read']>, pass: Pass): Tensor {
    return crossEntropy(probe, ideal)
      .sub(this.writer.scoreAfter(context, ids, pass).sum({ axis: [1, 2] }))
      .mean();
  }

  /** The chance of `lc` is its share among the likeliest rationales. `verdicts` has the likeliest for each route. */
  async decide(run: Run, all: readonly Metadata[]) {
    const { probed, ...context } = await run('read', this.pack(all), (batch, pass) => {
      const read = this.read(batch, pass);
      return { ...read.context, probed: read.probe.argmax() };
    });
    const scopes = all.map(() => ({ tries: [this.#trie] }));
    const found = await this.writer.search(run, context, scopes, BEAMS);
    return found.map(({ hits }, i) => {
      const byRoute = ROUTES.map((_, route) => hits.filter(({ codes }) => codes.at(-1) === route));
      const [rag, lc] = byRoute.map((own) => total(own.map(({ score }) => Math.exp(score - hits[0].score))));
      return {
        chance: lc / (rag + lc),
        probed: ROUTES[probed.data[i]],
        verdicts: byRoute.map(([best]) => best?.codes.slice(0, -1) ?? []),
      };
    });
  }
}
