import { SeededRandom } from '../../shared/random.js';
import { kMeans } from '../common/clusters.js';
import type { Language, Setup } from '../contract.js';
import { type Allocator, fromBestPeer, type Item } from '../distillation/allocator.js';
import { onPool } from '../distillation/options.js';
import { candidatesOf, decodePaths } from './candidates.js';
import { contrastiveTerms } from './contrast.js';
import { type Filter, newFilter, trainFilter } from './filter.js';
import type { Options } from './options.js';
import { type Paths, pathsField, withoutOverlaps } from './paths.js';
import { probeRows, rewardsOf } from './probe.js';
import { rehearsal } from './rehearsal.js';
import { select } from './selection.js';

/** One for each peer that a learner has ever had. */
export type Filters = readonly (Filter & { readonly peer: string })[];

/** LaDa as a plug-in for a host. The numbered steps are those of docs/methods/lada.md. */
export function ladaAllocator(setup: Setup<Options, Language>): Allocator<Paths, Filters> {
  const { job, options, pool = [] } = setup;

  return {
    field: pathsField(pool.length, job.sampling.maxTokens),

    async offer(teacher) {
      const paths = (await decodePaths(teacher, pool, job.sampling.maxTokens)).map(({ text, finished }) => ({
        text,
        finished,
      }));
      const sent = withoutOverlaps(paths, pool, teacher.own ?? [], options.overlap);
      const withheld = sent.filter((path) => !path).length;
      if (withheld > 0)
        teacher.warn(`${withheld} of ${sent.length} paths repeat this client's own records, and were not sent.`);
      const texts = await teacher.redact?.(sent.map((path) => path?.text ?? ''));
      return texts ? sent.map((path, i) => (path && texts[i] !== null ? { ...path, text: texts[i] } : null)) : sent;
    },

    async plan(learner, peers, memory = []) {
      const { loaded, compute, own } = learner;
      // A client's probe is its own, which ties its choice to its domain. The server's is held out of the pool.
      const probed = probeRows(job.seed, (own ?? pool).length, options.filter === 'all' ? 0 : options.probe);
      const candidates = await candidatesOf(setup, learner, peers, own ? new Set() : probed);
      const bySample = candidates.map((all) => new Map(all.map((candidate) => [candidate.sample, candidate])));
      const rehearse = rehearsal(learner, options.rehearsal);
      const extraLoss = async (batch: readonly Item[]) => {
        const pairs = batch.map(({ peer, sample }) => bySample[peer].get(sample)?.pair);
        const rehearsed = rehearse(batch.length);
        return (await contrastiveTerms(loaded, pairs, options)).map((terms, i) => [
          ...terms,
          ...rehearsed.slice(i, i + 1),
        ]);
      };
      if (options.filter === 'all') {
        const items = fromBestPeer(
          peers,
          ({ peer, sample }) => options.guard !== 'sample' || bySample[peer].has(sample),
        );
        return { items, extraLoss };
      }

      const probe = [...probed].map((row) => (own ?? pool)[row]);
      const filters = new Map(memory.map((filter) => [filter.peer, filter]));
      const chosen: Set<number>[] = [];
      for (const [i, { id }] of peers.entries()) {
        const random = learner.random.fork('filter', id);
        // Samples that are alike share a reward, which the most typical of them earn.
        const contexts = candidates[i].map(({ context }) => context);
        const clusters = kMeans(contexts, options.trials.clusters, random.fork('clusters'));
        const trials = clusters.map((members) =>
          members.slice(0, options.host.batchSize).map((member) => pool[candidates[i][member].sample]),
        );
        const rewards = await rewardsOf(
          learner,
          { ...onPool(job, options.host), steps: options.trials.steps },
          probe,
          trials,
        );
        const earned = clusters.flatMap((members, k) =>
          members.map((member) => ({ context: contexts[member], reward: rewards[k] })),
        );

        const known = filters.get(id) ?? newFilter(new SeededRandom(job.seed, 'filter'));
        const filter = await trainFilter(compute, known, earned, random.fork('training'));
        filters.set(id, { ...filter, peer: id });
        const kept = await select({ compute, random }, filter, candidates[i], { ...options, poolSize: pool.length });
        chosen.push(new Set(kept.map(({ sample }) => sample)));
      }
      return {
        items: fromBestPeer(peers, ({ peer, sample }) => chosen[peer].has(sample)),
        extraLoss,
        memory: [...filters.values()],
      };
    },
  };
}
