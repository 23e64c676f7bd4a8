import { shuffledBatches } from '../../../datasets/batches.js';
import type { RankingExamples } from '../../../datasets/ranking/dataset.js';
import { averagePrecision, MetricAccumulator, ndcgAt, recallAt } from '../../../datasets/ranking/metrics.js';
import { filterByKind, type RankingRecord } from '../../../datasets/ranking/records.js';
import { inputError } from '../../../shared/errors.js';
import { mean, topKIndices } from '../../../shared/math.js';
import { memoize } from '../../../shared/memoize.js';
import { withPrefix } from '../../../shared/objects.js';
import { SettingError } from '../../../shared/settings.js';
import type { SentenceEncoder } from '../../text/encoder.js';
import { countSteps, Learner } from '../../training/learner.js';
import { defineRanker, type LoadedRankerAssets, type RankerModel } from '../ranker.js';
import { Corpus } from './corpus.js';
import { buildContrastiveBatch, buildPairSamplers } from './examples.js';
import { UnifarNetwork } from './network.js';
import type { UnifarOptions } from './options.js';
import { unifarSchema } from './options.js';
import { findMostAttendedUnits, searchCorpus } from './search.js';

const RANKING_DEPTH = 100;
/** What the names of the figures of questions, and of searches by a paper, begin with. */
const METRIC_PREFIXES = ['', 'papers.'];
const METRIC_NAMES = ['ndcg10', 'recall100', 'map100', 'bm25Ndcg10', 'frozenNdcg10', 'gain'];

function build(options: UnifarOptions, { text }: LoadedRankerAssets): RankerModel {
  if (!options.questions && !options.pairs) throw new SettingError(['model'], 'questions and pairs cannot both be 0.');
  const network = new UnifarNetwork(options, (text as SentenceEncoder).width);

  // The clients of one simulation hold the same papers.
  let cachedCorpus: Corpus | undefined;
  function getCorpus(records: readonly RankingRecord[]): Corpus {
    const papers = filterByKind('paper', records);
    const isSameCorpus =
      cachedCorpus?.papers.length === papers.length && papers.every((paper, i) => paper === cachedCorpus?.papers[i]);
    cachedCorpus = (isSameCorpus && cachedCorpus) || new Corpus(papers, text as SentenceEncoder, options);
    return cachedCorpus;
  }
  const prepareData = memoize(({ all, train }: RankingExamples) => {
    const corpus = getCorpus(all);
    for (const search of filterByKind('search', all)) corpus.findQueryPaper(search);
    const examples = buildPairSamplers(corpus, filterByKind('search', train));
    if (examples.questions.length + examples.pairs.length === 0)
      throw inputError(
        `${train[0].where}: neither this nor any other training search has a relevant paper that is here.`,
      );
    return { library: corpus, lessons: examples };
  });

  return {
    tensors: network.tensors,
    tallies: [
      ...METRIC_PREFIXES.flatMap((kind) => METRIC_NAMES.map((name) => kind + name)),
      'anchors',
      'anchorsByChance',
    ],
    errors: METRIC_PREFIXES.map((kind) => `${kind}gain`),
    check: (data) => void prepareData(data),

    async fit(compute, data, fitOptions) {
      const { lessons: examples } = prepareData(data);
      const { settings, random } = fitOptions;
      const kinds = (['questions', 'pairs'] as const).filter((kind) => options[kind] > 0 && examples[kind].length > 0);
      const steps = countSteps(settings, Math.max(0, ...kinds.map((kind) => examples[kind].length)));
      const batchesByKind = kinds.map((kind) => [
        ...shuffledBatches(examples[kind].length, settings.batchSize, steps, random.fork(kind)),
      ]);
      const learner = await Learner.load(compute, network.tensors, fitOptions);
      const examplesRandom = random.fork('draws');
      const step = learner.step(network.inputs.lesson, (batch, pass) => network.loss(batch, pass));
      for (const stepIndex of batchesByKind[0]?.keys() ?? []) {
        const pairsByKind = [];
        for (const [i, kind] of kinds.entries()) {
          const pulls = [];
          for (const row of batchesByKind[i][stepIndex]) pulls.push(await examples[kind][row](examplesRandom));
          pairsByKind.push({ weight: options[kind], pulls: pulls.filter((pair) => pair !== undefined) });
        }
        if (pairsByKind.some(({ pulls }) => pulls.length)) await step(buildContrastiveBatch(network, pairsByKind));
      }
      return learner.result();
    },

    async assess(compute, weights, data) {
      const { library: corpus } = prepareData(data);
      const workspace = await compute.load(weights);
      const accumulator = new MetricAccumulator();
      const tests = filterByKind('search', data.test).filter((search) => corpus.gains(search).size > 0);
      for await (const { search, scores, cosines } of searchCorpus(network, workspace, corpus, tests)) {
        const gains = corpus.gains(search);
        const ranking = topKIndices(scores, RANKING_DEPTH);
        const [ndcg10, frozenNdcg10, bm25Ndcg10] = [scores, cosines, corpus.bm25Scores(search)].map((scoreVector) =>
          ndcgAt(10, topKIndices(scoreVector, 10), gains),
        );
        const gain = ndcg10 - frozenNdcg10;
        const deepMetrics = {
          recall100: recallAt(RANKING_DEPTH, ranking, gains),
          map100: averagePrecision(ranking, gains),
        };
        const metrics = { ndcg10, frozenNdcg10, bm25Ndcg10, ...deepMetrics, gain };
        accumulator.add(withPrefix(METRIC_PREFIXES[Number(search.question === undefined)], metrics));
      }

      // Do the anchors find their facets in papers that state them, and that training has not pointed to?
      const collectRelevantPapers = (searches: typeof tests) =>
        new Set(searches.flatMap((search) => [...corpus.gains(search).keys()]));
      const trainedPapers = collectRelevantPapers(filterByKind('search', data.train));
      const unseenPapers = [...collectRelevantPapers(tests)].filter(
        (row) => row >= 0 && !trainedPapers.has(row) && options.facets > 1,
      );
      const passages = await Promise.all(unseenPapers.map((row) => corpus.encodePaper(corpus.papers[row])));
      for await (const { labels, units } of findMostAttendedUnits(
        network,
        workspace,
        passages.filter(({ stated }) => stated),
      ))
        for (const [facet, unit] of units.entries()) {
          const anchorsByChance = mean(labels.map((label) => Number(label === facet)));
          if (anchorsByChance > 0) accumulator.add({ anchors: Number(labels[unit] === facet), anchorsByChance });
        }
      return accumulator;
    },

    async rank(compute, weights, { queries, context, top }) {
      const corpus = getCorpus(context);
      const rankings: { id: string; score: number }[][] = [];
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
