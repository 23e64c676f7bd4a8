import type { Catalogue } from '../../../datasets/ranking/catalogue.js';
import type { RankingExamples } from '../../../datasets/ranking/dataset.js';
import { hitAt, ndcgAt, RankingMetricAccumulator } from '../../../datasets/ranking/metrics.js';
import { filterByKind, type RankingRecord } from '../../../datasets/ranking/records.js';
import type { Compute } from '../../../kernels/engine.js';
import { requireFixedDim } from '../../../kernels/graph/shape.js';
import type { Traced } from '../../../kernels/graph/trace.js';
import { range } from '../../../shared/math.js';
import type { Tensors } from '../../../shared/tensor/tensor.js';
import type { ParameterSpecs, Pass } from '../../nn/layer.js';
import { buildBatches, type FitResult, Learner } from '../../training/learner.js';
import { ImpressionIndex } from '../impression-index.js';
import { inBatches } from '../in-batches.js';
import type { RunStep } from '../inference-step-cache.js';
import type { Ranked, RankerFitOptions } from '../ranker.js';
import type { SearchConstraint } from './beam-search.js';
import { DecoderState, padLeft } from './decoder-state.js';
import { BEGIN_TOKEN, SemanticIdDecoder } from './id-decoder.js';
import type { SemanticIdShape, SemanticIdTable } from './id-table.js';
import type { RecommenderOptions } from './options.js';
import { type IdSequence, SequencePacker } from './sequence-packer.js';

const INFERENCE_BATCH_SIZE = 64;

/** A recommender whose weights are on the device. */
export interface LoadedRecommender {
  readonly run: RunStep;
  readonly table: SemanticIdTable;
  /**
   * For a model that reasons before it answers: the decoder's context after the reasoning, and the steps that each
   * history took.
   */
  reason?(histories: readonly (readonly number[])[]): Promise<{ context: Tensors; depths: readonly number[] }>;
}

/** Recommends a user's next item by generating its semantic ID. UnpairGR and LASAR share it. */
export class GenerativeRecommender {
  static readonly metricNames = ['hr10', 'ndcg10', 'popularityHr10', 'popularityNdcg10'];

  readonly idDecoder: SemanticIdDecoder;
  readonly sequencePacker: SequencePacker;
  readonly impressions: ImpressionIndex;

  /** `reasoningTokens` is the extra sequence length that reasoning needs. */
  constructor(
    private readonly options: RecommenderOptions,
    private readonly catalogue: Catalogue,
    shape: SemanticIdShape,
    reasoningTokens = 0,
  ) {
    const length = 1 + (options.history + 1) * shape.levels + reasoningTokens;
    this.idDecoder = new SemanticIdDecoder(options, shape, length);
    this.sequencePacker = new SequencePacker(this.idDecoder, length);
    this.impressions = new ImpressionIndex(catalogue);
  }

  /** The latest items of a history that the model reads. Items with no ID are ignored. */
  recentItems(history: readonly number[], table: SemanticIdTable): number[] {
    return history.filter(table.has).slice(-this.options.history);
  }

  /**
   * The training sequences. Consecutive clicks of a user are merged into one sequence, in which every item is a target,
   * so that an epoch sees each click about once and not once for each later click.
   */
  buildItemSequences(data: RankingExamples, table: SemanticIdTable): number[][] {
    const clicks = data.size ? this.impressions.indexDataset(data).clicks.filter(({ item }) => table.has(item)) : [];
    let pendingClicks = 0;
    return clicks.flatMap(({ record, history, item }, i) => {
      const next = clicks[i + 1];
      const continuesSequence =
        next?.record.user === record.user && next.history.at(-1) === item && next.history.at(-2) === history.at(-1);
      pendingClicks++;
      if (continuesSequence && pendingClicks < this.options.history) return [];
      pendingClicks = 0;
      return [[...this.recentItems(history, table), item]];
    });
  }

  /** Trains next-ID prediction on the sequence that `toSequence` makes of each example. */
  async fit<Example>(
    compute: Compute,
    specs: ParameterSpecs,
    fitOptions: RankerFitOptions,
    examples: readonly Example[],
    toSequence: (example: Example) => IdSequence,
  ): Promise<FitResult> {
    const learner = await Learner.load(compute, specs, fitOptions);
    const { sequencePacker } = this;
    return learner.train({
      inputs: sequencePacker.inputs,
      batches: buildBatches(examples, fitOptions, (batch) =>
        sequencePacker.pack(batch.map((example) => toSequence(example))),
      ),
      loss: (batch, pass) => sequencePacker.loss(batch, pass),
      cacheKey: sequencePacker,
    });
  }

  /** Tokenizes histories as prompts of equal length, each ending with `specialTokens`. */
  buildPrompts(histories: readonly (readonly number[])[], table: SemanticIdTable, ...specialTokens: number[]) {
    const tokenizeItem = (item: number) => this.idDecoder.tokenize(table.ids[item]);
    const prompts = histories.map((history) => [
      BEGIN_TOKEN,
      ...this.recentItems(history, table).flatMap(tokenizeItem),
      ...specialTokens,
    ]);
    return padLeft(prompts, 1 + this.options.history * this.idDecoder.shape.levels + specialTokens.length);
  }

  /** Runs the decoder on the result of `buildPrompts`, and returns the context from which IDs are generated. */
  encodePrompts({ tokens, visible }: Traced, pass: Pass): Traced {
    const decoderState = new DecoderState(this.idDecoder.decoder, pass);
    const length = requireFixedDim(tokens.shape[1], 'A prompt');
    const states = decoderState.append(this.idDecoder.embed(tokens, pass), visible);
    return { ...decoderState.cache, last: states.slice(1, length - 1, length).reshape([tokens.shape[0], -1]) };
  }

  async *#search<Query extends { history: readonly number[]; constraint?: SearchConstraint }>(
    { run, table, reason }: LoadedRecommender,
    queries: readonly Query[],
    beamWidth: number,
  ) {
    // Wider beams take more memory, so they get smaller batches.
    const batchSize = Math.ceil(INFERENCE_BATCH_SIZE * Math.min(1, 32 / beamWidth));
    for (const batchQueries of inBatches(queries, batchSize)) {
      const histories = batchQueries.map(({ history }) => history);
      const reasoning = await reason?.(histories);
      const context =
        reasoning?.context ??
        (await run('prompt', this.buildPrompts(histories, table), (batch, pass) => this.encodePrompts(batch, pass)));
      const constraints = batchQueries.map(
        ({ history, constraint }) => constraint ?? { tries: [table.trie], except: new Set(history) },
      );
      for (const [i, { hits }] of (await this.idDecoder.beamSearch(run, context, constraints, beamWidth)).entries())
        yield { query: batchQueries[i], hits, depth: reasoning?.depths[i] ?? Number.NaN };
    }
  }

  /** Measures the recommendations, and those of a baseline that recommends this client's most clicked items. */
  async evaluate(
    loaded: LoadedRecommender,
    data: RankingExamples,
    accumulator = new RankingMetricAccumulator(),
  ): Promise<RankingMetricAccumulator> {
    if (data.size === 0) return accumulator;
    const { test } = this.impressions.indexDataset(data);
    const counts = this.impressions.countClicks(data);
    const popular = range(counts.length).sort((a, b) => counts[b] - counts[a]);
    for await (const { query, hits, depth } of this.#search(loaded, test, this.options.beams)) {
      const gains = new Map(query.clicked.map((item) => [item, 1]));
      const recommended = hits.map(({ item }) => item);
      const popularUnseen = popular.slice(0, 10 + query.history.length).filter((item) => !query.history.includes(item));
      accumulator.add({
        hr10: hitAt(10, recommended, gains),
        ndcg10: ndcgAt(10, recommended, gains),
        popularityHr10: hitAt(10, popularUnseen, gains),
        popularityNdcg10: ndcgAt(10, popularUnseen, gains),
        depth,
      });
    }
    return accumulator;
  }

  async rank(loaded: LoadedRecommender, queries: readonly RankingRecord[], top: number): Promise<Ranked[][]> {
    const { items } = this.catalogue;
    const { impressions } = this;
    const rankings: Ranked[][] = [];
    const requests = filterByKind('impression', queries).map((query) => ({
      history: impressions.toItemIndices(query.history),
      constraint: query.candidates && { tries: [loaded.table.buildTrie(impressions.resolveCandidates(query))] },
    }));
    const beamWidth = Math.min(items.length, Math.max(top, this.options.beams));
    for await (const { hits } of this.#search(loaded, requests, beamWidth))
      rankings.push(hits.slice(0, top).map(({ item, score }) => ({ id: items[item].id, score })));
    return rankings;
  }
}
