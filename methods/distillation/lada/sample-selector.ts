import { kMeans } from '../../../models/index.js';
import { type Language, SeededRandom, type Setup, type TextRecord } from '../../index.js';
import { poolTrainSettings } from '../options.js';
import { type Party, type SampleSelector, type SelectedSample, selectFromBestPeer } from '../sample-selector.js';
import { buildCandidates, type CandidateSample, decodePaths } from './candidates.js';
import { contrastiveTerms } from './contrastive-loss.js';
import { createFilter, type SampleFilter, trainFilter } from './filter.js';
import { makeReplaySampler } from './local-data-replay.js';
import type { LadaOptions } from './options.js';
import { pathsField, type ReasoningPaths, withholdOverlaps } from './reasoning-paths.js';
import { selectCandidates } from './selection.js';
import { computeTrialRewards, sampleProbeRows } from './trial-training-rewards.js';

/** A filter for each peer that a student has ever had. */
export type PeerFilters = readonly (SampleFilter & { readonly peer: string })[];

/** LaDa, as a sample selector for FedMKT or FedCoLLM. The numbered steps are those of docs/methods/lada.md. */
export function createLadaSelector(setup: Setup<LadaOptions, Language>): SampleSelector<ReasoningPaths, PeerFilters> {
  const { job, options, pool = [] } = setup;

  /** Step 5. A cluster of similar samples shares one reward, from a trial on the samples nearest its centre. */
  async function runTrials(
    student: Party,
    candidates: readonly CandidateSample[],
    probe: readonly TextRecord[],
    random: SeededRandom,
  ) {
    const contexts = candidates.map(({ context }) => context);
    const clusters = kMeans(contexts, options.trials.clusters, random.fork('clusters'));
    const batches = clusters.map((members) =>
      members.slice(0, options.host.batchSize).map((member) => pool[candidates[member].sample]),
    );
    const settings = { ...poolTrainSettings(job, options.host, student.round), steps: options.trials.steps };
    const rewards = await computeTrialRewards(student, settings, probe, batches);
    return clusters.flatMap((members, k) =>
      members.map((member) => ({ context: contexts[member], reward: rewards[k] })),
    );
  }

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
      const sampleReplay = makeReplaySampler(student, options.rehearsal);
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
        const observations = await runTrials(student, candidates[i], probe, random);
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
