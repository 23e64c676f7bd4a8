import { shuffledBatches } from '../../datasets/batches.js';
import type { RankingExamples } from '../../datasets/ranking/holdings.js';
import { averagePrecision, ndcgAt, recallAt, Tallies, topOf } from '../../datasets/ranking/metrics.js';
import { ofKind, type RankingRecord } from '../../datasets/ranking/records.js';
import type { Encoder } from '../../models/text/encoder.js';
import { inputError } from '../../shared/errors.js';
import { mean, withPrefix } from '../../shared/records.js';
import { SettingError } from '../../shared/settings.js';
import { Learner, stepsFor } from '../common/training.js';
import { type Behaviour, type RankerDefinition, remembered, type Supplies } from '../ranking/ranker.js';
import { batchOf, lessonsOf } from './lessons.js';
import { Library } from './library.js';
import { Network } from './network.js';
import type { Options } from './options.js';
import { favourites, searchAll } from './searching.js';

const DEPTH = 100;
/** What the names of the figures of questions, and of searches by a paper, begin with. */
const KINDS = ['', 'papers.'];
const FIGURES = ['ndcg10', 'recall100', 'map100', 'bm25Ndcg10', 'frozenNdcg10', 'gain'];

function build(options: Options, { text }: Supplies): Behaviour {
  if (!options.questions && !options.pairs) throw new SettingError(['model'], 'questions and pairs cannot both be 0.');
  const network = new Network(options, (text as Encoder).width);

  // The clients of one simulation hold the same papers.
  let latest: Library | undefined;
  function libraryOf(records: readonly RankingRecord[]): Library {
    const papers = ofKind('paper', records);
    const same = latest?.papers.length === papers.length && papers.every((paper, i) => paper === latest?.papers[i]);
    latest = (same && latest) || new Library(papers, text as Encoder, options);
    return latest;
  }
  const prepared = remembered(({ all, train }: RankingExamples) => {
    const library = libraryOf(all);
    for (const search of ofKind('search', all)) library.origin(search);
    const lessons = lessonsOf(library, ofKind('search', train));
    if (lessons.questions.length + lessons.pairs.length === 0)
      throw inputError(
        `${train[0].where}: neither this nor any other training search has a relevant paper that is here.`,
      );
    return { library, lessons };
  });

  return {
    tensors: network.tensors,
    tallies: [...KINDS.flatMap((kind) => FIGURES.map((name) => kind + name)), 'anchors', 'anchorsByChance'],
    errors: KINDS.map((kind) => `${kind}gain`),
    check: (data) => void prepared(data),

    async fit(compute, data, session) {
      const { lessons } = prepared(data);
      const { settings, random } = session;
      const kinds = (['questions', 'pairs'] as const).filter((kind) => options[kind] > 0 && lessons[kind].length > 0);
      const steps = stepsFor(settings, Math.max(0, ...kinds.map((kind) => lessons[kind].length)));
      const orders = kinds.map((kind) => [
        ...shuffledBatches(lessons[kind].length, settings.batchSize, steps, random.fork(kind)),
      ]);
      const learner = await Learner.load(compute, network.tensors, session);
      const draws = random.fork('draws');
      const step = learner.step(network.inputs.lesson, (batch, pass) => network.loss(batch, pass));
      for (const turn of orders[0]?.keys() ?? []) {
        const drawn = [];
        for (const [i, kind] of kinds.entries()) {
          const pulls = [];
          for (const row of orders[i][turn]) pulls.push(await lessons[kind][row](draws));
          drawn.push({ weight: options[kind], pulls: pulls.filter((pull) => pull !== undefined) });
        }
        if (drawn.some(({ pulls }) => pulls.length)) await step(batchOf(network, drawn));
      }
      return learner.result();
    },

    async assess(compute, weights, data) {
      const { library } = prepared(data);
      const workspace = await compute.load(weights);
      const tallies = new Tallies();
      const tests = ofKind('search', data.test).filter((search) => library.gains(search).size > 0);
      for await (const { search, scores, cosines } of searchAll(network, workspace, library, tests)) {
        const gains = library.gains(search);
        const ranking = topOf(scores, DEPTH);
        const [ndcg10, frozenNdcg10, bm25Ndcg10] = [scores, cosines, library.keywordScores(search)].map((each) =>
          ndcgAt(10, topOf(each, 10), gains),
        );
        const gain = ndcg10 - frozenNdcg10;
        const deep = { recall100: recallAt(DEPTH, ranking, gains), map100: averagePrecision(ranking, gains) };
        const figures = { ndcg10, frozenNdcg10, bm25Ndcg10, ...deep, gain };
        tallies.add(withPrefix(KINDS[Number(search.question === undefined)], figures));
      }

      // Do the anchors find their facets in papers that state them, and that training has not pointed to?
      const relevantTo = (searches: typeof tests) =>
        new Set(searches.flatMap((search) => [...library.gains(search).keys()]));
      const trained = relevantTo(ofKind('search', data.train));
      const fresh = [...relevantTo(tests)].filter((row) => row >= 0 && !trained.has(row) && options.facets > 1);
      const passages = await Promise.all(fresh.map((row) => library.passage(library.papers[row])));
      for await (const { labels, units } of favourites(
        network,
        workspace,
        passages.filter(({ stated }) => stated),
      ))
        for (const [facet, unit] of units.entries()) {
          const anchorsByChance = mean(labels.map((label) => Number(label === facet)));
          if (anchorsByChance > 0) tallies.add({ anchors: Number(labels[unit] === facet), anchorsByChance });
        }
      return tallies;
    },

    async rank(compute, weights, { queries, context, top }) {
      const library = libraryOf(context);
      const lists: { id: string; score: number }[][] = [];
      if (library.papers.length === 0) throw inputError('There are no papers to search. Give them as the context.');
      const searches = ofKind('search', queries);
      for await (const { scores } of searchAll(network, await compute.load(weights), library, searches))
        lists.push(topOf(scores, top).map((row) => ({ id: library.papers[row].id, score: scores[row] })));
      return lists;
    },
  };
}

export default {
  reads: ['search', 'paper'],
  needs: ['encoder'],
  training: { batchSize: 32, optimizer: { name: 'adamw', lr: 3e-4 } },
  build,
} satisfies RankerDefinition<Options>;
