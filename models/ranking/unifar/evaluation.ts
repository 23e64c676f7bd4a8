import type { RankingExamples } from '../../../datasets/ranking/dataset.js';
import { averagePrecision, ndcgAt, RankingMetricAccumulator, recallAt } from '../../../datasets/ranking/metrics.js';
import { filterByKind, type Search } from '../../../datasets/ranking/records.js';
import type { Workspace } from '../../../kernels/engine.js';
import { mean, topKIndices } from '../../../shared/math.js';
import { withPrefix } from '../../../shared/objects.js';
import type { Corpus } from './corpus.js';
import type { UnifarNetwork } from './network.js';
import { findMostAttendedUnits, searchCorpus } from './search.js';

const RANKING_DEPTH = 100;
/** Paper-to-paper searches report the same metrics as questions, under this prefix. */
const PAPER_PREFIX = 'papers.';
const RETRIEVAL_METRICS = ['ndcg10', 'recall100', 'map100', 'bm25Ndcg10', 'frozenNdcg10', 'gain'];

export const METRIC_NAMES = [
  ...RETRIEVAL_METRICS,
  ...RETRIEVAL_METRICS.map((name) => PAPER_PREFIX + name),
  'anchors',
  'anchorsByChance',
];
export const METRICS_WITH_ERRORS = ['gain', `${PAPER_PREFIX}gain`];

/** Measures retrieval against BM25 and the frozen encoder, and whether the anchors attend to their own facets. */
export async function evaluateRetrieval(
  network: UnifarNetwork,
  workspace: Workspace,
  corpus: Corpus,
  data: RankingExamples,
) {
  const accumulator = new RankingMetricAccumulator();
  const tests = filterByKind('search', data.test).filter((search) => corpus.gains(search).size > 0);
  for await (const { search, scores, cosines } of searchCorpus(network, workspace, corpus, tests)) {
    const gains = corpus.gains(search);
    const ranking = topKIndices(scores, RANKING_DEPTH);
    const ndcg10 = ndcgAt(10, ranking, gains);
    const frozenNdcg10 = ndcgAt(10, topKIndices(cosines, 10), gains);
    const metrics = {
      ndcg10,
      frozenNdcg10,
      bm25Ndcg10: ndcgAt(10, topKIndices(corpus.bm25Scores(search), 10), gains),
      recall100: recallAt(RANKING_DEPTH, ranking, gains),
      map100: averagePrecision(ranking, gains),
      gain: ndcg10 - frozenNdcg10,
    };
    accumulator.add(search.question === undefined ? withPrefix(PAPER_PREFIX, metrics) : metrics);
  }
  if (network.options.facets === 1) return accumulator;

  // The anchors are tested on papers that have explicit facet labels, and that no training search has as a positive.
  const collectRelevantRows = (searches: readonly Search[]) =>
    new Set(searches.flatMap((search) => [...corpus.gains(search).keys()]));
  const trainedRows = collectRelevantRows(filterByKind('search', data.train));
  const heldOutRows = [...collectRelevantRows(tests)].filter((row) => row >= 0 && !trainedRows.has(row));
  const passages = await Promise.all(heldOutRows.map((row) => corpus.encodePaper(corpus.papers[row])));
  const labelled = passages.filter(({ hasExplicitLabels }) => hasExplicitLabels);
  for await (const { labels, units } of findMostAttendedUnits(network, workspace, labelled)) {
    for (const [facet, unit] of units.entries()) {
      const anchorsByChance = mean(labels.map((label) => Number(label === facet)));
      if (anchorsByChance > 0) accumulator.add({ anchors: Number(labels[unit] === facet), anchorsByChance });
    }
  }
  return accumulator;
}
