import { SeededRandom } from '../../shared/random.js';
import type { Language, Setup } from '../contract.js';
import { type Allocator, fromBestPeer, type Item, inBatches } from '../distillation/allocator.js';
import { type Candidate, candidatesOf, decodePaths } from './candidates.js';
import { contrastiveTerms } from './contrast.js';
import { type Filter, newFilter, trainFilter } from './filter.js';
import type { Options } from './options.js';
import { type Paths, pathsField, withoutOverlaps } from './paths.js';
import { type Changes, Probe, probeRows } from './probe.js';
import { select } from './selection.js';

export interface Memory {
  /** One for each peer that the learner has ever had. */
  readonly filters: readonly (Filter & { readonly peer: string })[];
  readonly changes: Changes;
}

/** LaDa as a plug-in for a host. The numbered steps are those of docs/methods/lada.md. */
export function ladaAllocator(setup: Setup<Options, Language>): Allocator<Paths, Memory> {
  const { job, options, pool = [] } = setup;
  const { batchSize } = options.host;
  const heldOut = ({ length }: readonly unknown[]) =>
    probeRows(job.seed, length, options.filter === 'all' ? 0 : options.probe);

  return {
    field: pathsField(pool.length, job.sampling.maxTokens),

    trainable(own) {
      const probe = heldOut(own);
      return own.filter((_, row) => !probe.has(row));
    },

    async offer(teacher) {
      const paths = (await decodePaths(teacher, pool, job.sampling.maxTokens)).map(({ text, finished }) => ({
        text,
        finished,
      }));
      const sent = withoutOverlaps(paths, pool, teacher.own ?? [], options.overlap);
      const withheld = sent.filter((path) => !path).length;
      if (withheld > 0)
        teacher.warn(`${withheld} of ${sent.length} paths repeat this client's own records, and were not sent.`);
      return sent;
    },

    async plan(learner, peers, memory) {
      const { loaded, compute, random, own } = learner;
      // A client's probe is its own, which ties its choice to its domain. The server's comes out of the pool.
      const probed = heldOut(own ?? pool);
      const candidates = await candidatesOf(
        setup,
        learner,
        peers.map(({ offer }) => offer),
        own ? new Set() : probed,
      );
      const bySample = candidates.map((all) => new Map(all.map((candidate) => [candidate.sample, candidate])));
      const candidateOf = ({ peer, sample }: Item) => bySample[peer].get(sample);
      const extraLoss = (batch: readonly Item[]) => contrastiveTerms(loaded, batch.map(candidateOf), options);

      if (options.filter === 'all') {
        const items = fromBestPeer(peers, (item) => !options.guard || bySample[item.peer].has(item.sample));
        return { items, batches: (stream) => inBatches(items, batchSize, stream), extraLoss };
      }

      const known = new Map(memory?.filters.map((filter) => [filter.peer, filter]));
      const filters = peers.map(({ id }) => known.get(id) ?? newFilter(new SeededRandom(job.seed, 'filter')));
      const clusterOf = peers.map(() => new Map<number, number>());
      for (const [peer, all] of candidates.entries()) {
        const side = { compute, random: random.fork('selection', peers[peer].id) };
        for (const [cluster, kept] of (
          await select(side, filters[peer], all, { ...options, poolSize: pool.length })
        ).entries())
          for (const i of kept) clusterOf[peer].set(all[i].sample, cluster);
      }
      const items = fromBestPeer(peers, ({ peer, sample }) => clusterOf[peer].has(sample));
      // A batch comes from one cluster of one peer, so that its reward says something about each of its members.
      const alike = new Map<string, Item[]>();
      for (const item of items) {
        const key = `${item.peer} ${clusterOf[item.peer].get(item.sample)}`;
        alike.set(key, [...(alike.get(key) ?? []), item]);
      }

      const probe = await Probe.open(
        loaded,
        [...probed].map((row) => (own ?? pool)[row]),
        memory?.changes,
      );
      const earned = peers.map(() => [] as { context: readonly number[]; reward: number }[]);
      return {
        items,
        batches: (stream) =>
          stream.shuffled([...alike.values()].flatMap((members) => inBatches(members, batchSize, stream))),
        extraLoss,
        async afterBatch(batch, epoch) {
          if (epoch > 0) return;
          const reward = await probe.reward();
          for (const item of batch)
            earned[item.peer].push({ context: (candidateOf(item) as Candidate).context, reward });
        },
        async finish() {
          for (const [i, { id }] of peers.entries())
            known.set(id, {
              ...(await trainFilter(compute, filters[i], earned[i], random.fork('filter', id))),
              peer: id,
            });
          return { filters: [...known.values()], changes: probe.changes };
        },
      };
    },
  };
}
