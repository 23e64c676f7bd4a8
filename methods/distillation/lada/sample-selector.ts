import type { Language, Setup } from '../../../federation/contract.js';
import { SeededRandom } from '../../../shared/random/seeded.js';
import { kMeans } from '../../toolkit/k-means.js';
import { poolTrainSettings } from '../options.js';
import { type SampleSelector, type SelectedSample, selectFromBestPeer } from '../sample-selector.js';
import { buildCandidates, decodePaths } from './candidates.js';
import { contrastiveTerms } from './contrastive-loss.js';
import { createFilter, type SampleFilter, trainFilter } from './filter.js';
import type { LadaOptions } from './options.js';
import { computeTrialRewards, sampleProbeRows } from './probe.js';
import { pathsField, type ReasoningPaths, withholdOverlaps } from './reasoning-paths.js';
import { replay } from './replay.js';
import { selectCandidates } from './selection.js';

/** One for each peer that a learner has ever had. */
export type PeerFilters = readonly (SampleFilter & { readonly peer: string })[];

/** LaDa as a plug-in for a host. The numbered steps are those of docs/methods/lada.md. */
export function createLadaSelector(setup: Setup<LadaOptions, Language>): SampleSelector<ReasoningPaths, PeerFilters> {
  const { job, options, pool = [] } = setup;

  return {
    offerField: pathsField(pool.length, job.sampling.maxTokens),

    async createOffer(teacher) {
      const paths = (await decodePaths(teacher, pool, job.sampling.maxTokens)).map(({ text, finished }) => ({
        text,
        finished,
      }));
      const safePaths = withholdOverlaps(paths, pool, teacher.privateRecords ?? [], options.overlap);
      const withheld = safePaths.filter((path) => !path).length;
      if (withheld > 0)
        teacher.warn(`${withheld} of ${safePaths.length} paths repeat this client's own records, and were not sent.`);
      const texts = await teacher.redact?.(safePaths.map((path) => path?.text ?? ''));
      return texts
        ? safePaths.map((path, i) => (path && texts[i] !== null ? { ...path, text: texts[i] } : null))
        : safePaths;
    },

    async selectSamples(student, peers, memory = []) {
      const { loaded, compute, privateRecords } = student;
      // A client's probe is its own, which ties its choice to its domain. The server's is held out of the pool.
      const probeIndices = sampleProbeRows(
        job.seed,
        (privateRecords ?? pool).length,
        options.filter === 'all' ? 0 : options.probe,
      );
      const candidates = await buildCandidates(setup, student, peers, privateRecords ? new Set() : probeIndices);
      const bySample = candidates.map(
        (peerCandidates) => new Map(peerCandidates.map((candidate) => [candidate.sample, candidate])),
      );
      const sampleReplay = replay(student, options.rehearsal);
      const extraLoss = async (batch: readonly SelectedSample[]) => {
        const pairs = batch.map(({ peer, sample }) => bySample[peer].get(sample)?.pair);
        const replayed = sampleReplay(batch.length);
        return (await contrastiveTerms(loaded, pairs, options)).map((terms, i) => [
          ...terms,
          ...replayed.slice(i, i + 1),
        ]);
      };
      if (options.filter === 'all') {
        const items = selectFromBestPeer(
          peers,
          ({ peer, sample }) => options.guard !== 'sample' || bySample[peer].has(sample),
        );
        return { items, extraLoss };
      }

      const probe = [...probeIndices].map((row) => (privateRecords ?? pool)[row]);
      const filters = new Map(memory.map((filter) => [filter.peer, filter]));
      const selectedByPeer: Set<number>[] = [];
      for (const [i, { id }] of peers.entries()) {
        const random = student.random.fork('filter', id);
        // Samples that are alike share a reward, which the most typical of them earn.
        const contexts = candidates[i].map(({ context }) => context);
        const clusters = kMeans(contexts, options.trials.clusters, random.fork('clusters'));
        const trials = clusters.map((members) =>
          members.slice(0, options.host.batchSize).map((member) => pool[candidates[i][member].sample]),
        );
        const rewards = await computeTrialRewards(
          student,
          { ...poolTrainSettings(job, options.host), steps: options.trials.steps },
          probe,
          trials,
        );
        const observations = clusters.flatMap((members, k) =>
          members.map((member) => ({ context: contexts[member], reward: rewards[k] })),
        );

        const previousFilter = filters.get(id) ?? createFilter(new SeededRandom(job.seed, 'filter'));
        const filter = await trainFilter(compute, previousFilter, observations, random.fork('training'));
        filters.set(id, { ...filter, peer: id });
        const selected = await selectCandidates({ compute, random }, filter, candidates[i], {
          ...options,
          poolSize: pool.length,
        });
        selectedByPeer.push(new Set(selected.map(({ sample }) => sample)));
      }
      return {
        items: selectFromBestPeer(peers, ({ peer, sample }) => selectedByPeer[peer].has(sample)),
        extraLoss,
        memory: [...filters.values()],
      };
    },
  };
}
