import { shuffledBatches } from '../../../datasets/batches.js';
import type { RankingExamples } from '../../../datasets/ranking/dataset.js';
import { removeClozeSentence } from '../../../datasets/ranking/documents.js';
import { filterByKind, type Paper } from '../../../datasets/ranking/records.js';
import { inputError } from '../../../shared/errors.js';
import { topKIndices } from '../../../shared/math.js';
import { memoize } from '../../../shared/memoize.js';
import { SettingError } from '../../../shared/settings.js';
import type { SentenceEncoder } from '../../text/encoder.js';
import { countBatches, Learner } from '../../training/learner.js';
import { defineRanker, type LoadedRankerAssets, type Ranked, type RankerModel } from '../ranker.js';
import { Corpus } from './corpus.js';
import { evaluateRetrieval, METRIC_NAMES, METRICS_WITH_ERRORS } from './evaluation.js';
import { UnifarNetwork } from './network.js';
import { type UnifarOptions, unifarSchema } from './options.js';
import { searchCorpus } from './search.js';
import { buildContrastiveBatch, buildPairSamplers } from './training-pairs.js';

// UniFAR (arXiv 2602.23766) represents a paper or a question by one vector for each facet: background, method and
// result. The structure is the paper's, and the formulas are ours.
//
// 1. Embed a text and its sentences or tokens with a frozen encoder, and label the sentences (`encodePassage`).
// 2. Let a learned anchor for each facet attend over them (`UnifarNetwork.encodeFacets`).
// 3. Score by a weighted sum over the facets (`UnifarNetwork.buildQueryVectors`, `searchCorpus`).
// 4. Train on question-paper and paper-paper pairs together (`buildPairSamplers`, `UnifarNetwork.loss`).

function build(options: UnifarOptions, { text }: LoadedRankerAssets): RankerModel {
  if (!options.questions && !options.pairs) throw new SettingError(['model'], 'questions and pairs cannot both be 0.');
  const network = new UnifarNetwork(options, (text as SentenceEncoder).width);

  // A simulation's clients hold the same papers, so they can share one corpus and its embeddings.
  let cachedCorpus: Corpus | undefined;
  const toTrainingPaper = memoize(removeClozeSentence);
  function getCorpus(papers: readonly Paper[]): Corpus {
    const isSameCorpus =
      cachedCorpus?.papers.length === papers.length && papers.every((paper, i) => paper === cachedCorpus?.papers[i]);
    if (!cachedCorpus || !isSameCorpus) cachedCorpus = new Corpus(papers, text as SentenceEncoder, options);
    return cachedCorpus;
  }
  const prepareData = memoize(({ all, train }: RankingExamples) => {
    const corpus = getCorpus(filterByKind('paper', all).map(toTrainingPaper));
    for (const search of filterByKind('search', all)) corpus.findQueryPaper(search);
    const examples = buildPairSamplers(corpus, filterByKind('search', train));
    if (examples.questions.length + examples.pairs.length === 0)
      throw inputError(
        `${train[0].where}: neither this nor any other training search has a relevant paper that is here.`,
      );
    return { corpus, examples };
  });

  return {
    tensors: network.tensors,
    tallies: METRIC_NAMES,
    errors: METRICS_WITH_ERRORS,
    check: (data) => void prepareData(data),

    async fit(compute, data, fitOptions) {
      const { examples } = prepareData(data);
      const { settings, random } = fitOptions;
      const kinds = (['questions', 'pairs'] as const).filter((kind) => options[kind] > 0 && examples[kind].length > 0);
      const steps = countBatches(settings, Math.max(0, ...kinds.map((kind) => examples[kind].length)));
      const rowsByKind = kinds.map((kind) => [
        ...shuffledBatches(examples[kind].length, settings.batchSize, steps, random.fork(kind)),
      ]);
      const samplingRandom = random.fork('draws');

      /** Each step takes a batch of every kind of example. The rarer kind repeats. */
      async function* batches() {
        for (const step of rowsByKind[0]?.keys() ?? []) {
          const pairsByKind = [];
          for (const [i, kind] of kinds.entries()) {
            const pairs = [];
            for (const row of rowsByKind[i][step]) pairs.push(await examples[kind][row](samplingRandom));
            pairsByKind.push({ weight: options[kind], pairs: pairs.filter((pair) => pair !== undefined) });
          }
          if (pairsByKind.some(({ pairs }) => pairs.length > 0)) yield buildContrastiveBatch(network, pairsByKind);
        }
      }

      const learner = await Learner.load(compute, network.tensors, fitOptions);
      return learner.train({
        inputs: network.inputs.training,
        batches: batches(),
        loss: (batch, pass) => network.loss(batch, pass),
      });
    },

    async assess(compute, weights, data) {
      const { corpus } = prepareData(data);
      return evaluateRetrieval(network, await compute.load(weights), corpus, data);
    },

    async rank(compute, weights, { queries, context, top }) {
      const corpus = getCorpus(filterByKind('paper', context));
      const rankings: Ranked[][] = [];
      if (corpus.papers.length === 0) throw inputError('There are no papers to search. Give them as the context.');
      const searches = filterByKind('search', queries);
      for await (const { scores } of searchCorpus(network, await compute.load(weights), corpus, searches))
        rankings.push(topKIndices(scores, top).map((row) => ({ id: corpus.papers[row].id, score: scores[row] })));
      return rankings;
    },
  };
}

export default defineRanker({
  name: 'unifar',
  options: unifarSchema,
  reads: ['search', 'paper'],
  needs: ['encoder'],
  training: { batchSize: 32, optimizer: { name: 'adamw', lr: 3e-4 } },
  build,
});
