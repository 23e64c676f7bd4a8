import { splitWords } from '../../datasets/word-hashing.js';
import { crossEntropy } from '../../kernels/graph/functions.js';
import type { Traced } from '../../kernels/graph/trace.js';
import { bindLayers, collectParameterSpecs, type ParameterSpecs, type Pass } from '../../models/nn/layer.js';
import { dropout, embedding, linear } from '../../models/nn/layers.js';
import { DecoderState, padLeft } from '../../models/ranking/generative/decoder-state.js';
import { SemanticIdDecoder } from '../../models/ranking/generative/id-decoder.js';
import { buildTrie } from '../../models/ranking/generative/trie.js';
import type { RunStep } from '../../models/ranking/inference-step-cache.js';
import type { PreRouteOptions } from '../../models/ranking/pre-route/options.js';
import { range, total } from '../../shared/math.js';
import { hashText } from '../../shared/random/seeded.js';
import { ROUTES } from './decision.js';
import type { RoutingMetadata } from './metadata.js';
import { countChoices } from './rationale.js';
import type { Student, StudentOutputs, StudentPrediction } from './student.js';

/** With the 7 tokens that the student generates, a sequence has at most 64. */
const PROMPT_TOKENS = 57;
const HASH_BUCKETS = 2048;
const BEAMS = 16;
const MAX_WORDS = { title: 6, snippet: 10, question: 36 };

/** Turns metadata into hashed word tokens. The last token is always the same, and marks the end of the prompt. */
export function tokenizeMetadata({ task, type, length, answerer, ...texts }: RoutingMetadata): number[] {
  const sizes =
    length === undefined
      ? []
      : [`length ${Math.round(2 * Math.log2(1 + length))}`, `fits ${length <= answerer.window}`];
  const words = (['title', 'snippet', 'question'] as const).flatMap((field) =>
    splitWords((texts[field] ?? '').toLowerCase())
      .slice(0, MAX_WORDS[field])
      .map((word) => `${field} ${word.replace(/\d+/g, '0')}`),
  );
  return [`task ${task}`, `type ${type}`, ...sizes, ...words, 'end'].map((word) => hashText(word) % HASH_BUCKETS);
}

/**
 * A small word-level transformer that generates a verdict for each step, and then a route. That sequence has the form
 * of a semantic ID, so it uses the recommenders' decoder and beam search.
 */
export class TransformerStudent implements Student {
  readonly idDecoder: SemanticIdDecoder;
  readonly tensors: ParameterSpecs;
  readonly #layers;
  readonly #trie;

  constructor(private readonly options: PreRouteOptions) {
    const codesPerLevel = countChoices(options);
    const shape = { levels: codesPerLevel.length, codes: Math.max(...codesPerLevel) };
    this.idDecoder = new SemanticIdDecoder(options, shape, PROMPT_TOKENS + shape.levels);
    this.#layers = {
      words: embedding(HASH_BUCKETS, options.width, { deviation: 0.02 }),
      dropout: dropout(options.dropout),
      probe: linear(options.width, ROUTES.length),
      ...(options.gain && { gain: linear(options.width, 1) }),
    };
    this.tensors = { ...this.idDecoder.decoder.tensors, ...collectParameterSpecs(this.#layers) };
    const allRationales = codesPerLevel.reduce<number[][]>(
      (prefixes, count) => prefixes.flatMap((codes) => range(count).map((code) => [...codes, code])),
      [[]],
    );
    this.#trie = buildTrie(allRationales.entries());
  }

  countTokens(metadata: RoutingMetadata): number {
    return tokenizeMetadata(metadata).length;
  }

  pack(metadata: readonly RoutingMetadata[]) {
    return padLeft(metadata.map(tokenizeMetadata), PROMPT_TOKENS);
  }

  /** Returns the decoder's `context` after the prompt, all its tokens' `states`, the probe's route logits, and any gain. */
  encodePrompts({ tokens, visible }: Traced, pass: Pass) {
    const applyLayer = bindLayers(this.#layers, pass);
    const decoderState = new DecoderState(this.idDecoder.decoder, pass);
    const states = decoderState.append(applyLayer('dropout', applyLayer('words', tokens)), visible);
    const last = states.slice(1, PROMPT_TOKENS - 1, PROMPT_TOKENS).reshape([tokens.shape[0], -1]);
    const gain = this.options.gain ? applyLayer('gain', last).reshape([-1]) : undefined;
    return { states, context: { ...decoderState.cache, last }, probe: applyLayer('probe', last.stopGradient()), gain };
  }

  /** The rationale has a loss, and the prompt has none. */
  forward(batch: Traced, pass: Pass, { context, probe, gain } = this.encodePrompts(batch, pass)): StudentOutputs {
    const probeLoss = crossEntropy(probe, batch.ideal);
    const logProbabilities = this.idDecoder.scoreIds(context, batch.ids, pass);
    return { rationaleLoss: logProbabilities.sum({ axis: [1, 2] }).neg(), probeLoss, gain };
  }

  /** `lcProbability` is the fraction of the beams' probability that ends in `lc`. */
  async predict(run: RunStep, metadata: readonly RoutingMetadata[]): Promise<StudentPrediction[]> {
    const { probeRoutes, gain, ...context } = await run('prompt', this.pack(metadata), (batch, pass) => {
      const encoded = this.encodePrompts(batch, pass);
      return { ...encoded.context, probeRoutes: encoded.probe.argmax(), ...(encoded.gain && { gain: encoded.gain }) };
    });
    const constraints = metadata.map(() => ({ tries: [this.#trie] }));
    const results = await this.idDecoder.beamSearch(run, context, constraints, BEAMS);
    return results.map(({ hits }, i) => {
      const byRoute = ROUTES.map((_, route) => hits.filter(({ codes }) => codes.at(-1) === route));
      const [rag, lc] = byRoute.map((routeHits) =>
        total(routeHits.map(({ score }) => Math.exp(score - hits[0].score))),
      );
      return {
        lcProbability: lc / (rag + lc),
        probeRoute: ROUTES[probeRoutes.data[i]],
        verdicts: byRoute.map(([best]) => best?.codes.slice(0, -1) ?? []),
        gain: gain?.data[i],
      };
    });
  }
}
