import { SeededRandom, type TextRecord } from '../../index.js';
import { createRehearsalLoss } from '../rehearsal.js';
import {
  type ExtraLoss,
  type Party,
  type SampleSelector,
  type SelectedSample,
  selectFromBestPeer,
} from '../sample-selector.js';
import { buildCandidates, decodeAndVerifyPaths, decodePaths, needsCorrectPath } from './candidates.js';
import { rewardClusters } from './cluster-rewards.js';
import { contrastiveTerms } from './contrastive-loss.js';
import { allocateDraws, drawSystematically } from './draws.js';
import { createFilter, type SampleFilter, trainFilter } from './filter.js';
import type { LadaSetup } from './options.js';
import { buildProbe, describeEmptyProbe, splitPrivateRecords } from './probes.js';
import { pathsField, type ReasoningPaths, withholdOverlaps } from './reasoning-paths.js';
import { selectCandidates } from './selection.js';

interface PeerFilter extends SampleFilter {
  readonly peer: string;
  /** In how many rounds it has trained. They are counted only under `holdOutRounds`. */
  readonly rounds?: number;
}

/** A filter for each peer that a student has ever had. A client has one, for the server. */
export type PeerFilters = readonly PeerFilter[];

const NO_CANDIDATES =
  'No peer sent a usable path, so nothing is learnt from the pool in this round. If that lasts, check that the verifier accepts a worked answer, and that sampling.maxTokens leaves room for one.';

/** LaDa, as a sample selector for FedMKT or FedCoLLM. The numbered steps are those of docs/methods/lada.md. */
export function createLadaSelector(setup: LadaSetup): SampleSelector<ReasoningPaths, PeerFilters> {
  const { job, options, pool = [] } = setup;
  // Under FedCoLLM all trials run on the server.
  const clientsHoldOut = options.holdOutRounds > 0 && options.host.name === 'fedmkt' && options.host.toClients;

  /** Whether a client has had all its trials. Its filter is then fixed, and its probe is free for training. */
  const hasFinishedTrials = ([filter]: PeerFilters) => clientsHoldOut && (filter?.rounds ?? 0) >= options.holdOutRounds;

  const selectTrainingRecords = (records: readonly TextRecord[], filters: PeerFilters = []) =>
    clientsHoldOut && !hasFinishedTrials(filters) ? splitPrivateRecords(setup, records).rest : records;

  /** Step 8. */
  function addRehearsal(pathLoss: ExtraLoss, student: Party, filters?: PeerFilters): ExtraLoss {
    const privateRecords = student.privateRecords && selectTrainingRecords(student.privateRecords, filters);
    const rehearsalLoss = createRehearsalLoss({ ...student, privateRecords }, options.rehearsal);
    return async (batch, loaded) => {
      const rehearsed = await rehearsalLoss(batch, loaded);
      return (await pathLoss(batch, loaded)).map((terms, i) => [...terms, ...(rehearsed[i] ?? [])]);
    };
  }

  return {
    offerField: pathsField(pool.length, job.sampling.maxTokens),
    selectTrainingRecords,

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

    async selectSamples(student, peers, memory = [], hostLoss) {
      const { compute } = student;
      const paths = await decodeAndVerifyPaths(setup, student, peers);
      const probe = buildProbe(setup, student, peers, paths);
      // A random probe is the same in every round. A novel one is drawn anew, so the student may learn it after the trials.
      const excluded = options.serverProbe === 'random' ? probe.samples : new Set<number>();
      const candidates = await buildCandidates(setup, student, peers, paths, excluded);
      const bySample = candidates.map((each) => new Map(each.map((candidate) => [candidate.sample, candidate])));
      const pathLoss: ExtraLoss = (batch, loaded) => {
        const pairs = batch.map(({ peer, sample }) => bySample[peer].get(sample)?.pair);
        return contrastiveTerms(loaded, pairs, options);
      };
      if (candidates.every(({ length }) => length === 0)) student.warn(NO_CANDIDATES);
      if (options.filter === 'all') {
        const isUsable = ({ peer, sample }: SelectedSample) => !needsCorrectPath(options) || bySample[peer].has(sample);
        return { items: selectFromBestPeer(peers, isUsable), extraLoss: addRehearsal(pathLoss, student) };
      }

      const hasTrials = !(student.privateRecords && hasFinishedTrials(memory));
      if (hasTrials && probe.sequences.length === 0) student.warn(describeEmptyProbe(student));
      const plan = { student, probe, hostLoss, pathLoss };
      async function updateFilter(filter: PeerFilter, peer: number, random: SeededRandom): Promise<PeerFilter> {
        if (!hasTrials) return filter;
        const offered = { peer, candidates: candidates[peer] };
        const observations = await rewardClusters(setup, plan, offered, random.fork('clusters'));
        if (observations.length === 0) return filter;
        const trained = await trainFilter(compute, filter, observations, random.fork('training'));
        return { ...trained, peer: filter.peer, ...(clientsHoldOut && { rounds: (filter.rounds ?? 0) + 1 }) };
      }

      const filtersByPeer = new Map(memory.map((filter) => [filter.peer, filter]));
      const weightsByPeer: Map<number, number>[] = [];
      for (const [peer, { id }] of peers.entries()) {
        const random = student.random.fork('filter', id);
        const previous = filtersByPeer.get(id) ?? { ...createFilter(new SeededRandom(job.seed, 'filter')), peer: id };
        const filter = await updateFilter(previous, peer, random);
        filtersByPeer.set(id, filter);
        const selected = await selectCandidates({ compute, random }, filter, candidates[peer], {
          ...options,
          poolSize: pool.length,
        });
        weightsByPeer.push(new Map(selected.map(({ sample, weight }) => [sample, weight])));
      }

      const filters = [...filtersByPeer.values()];
      const items = selectFromBestPeer(peers, ({ peer, sample }) => weightsByPeer[peer].has(sample));
      const weights = items.map(({ peer, sample }) => weightsByPeer[peer].get(sample) as number);
      const expectedDraws = allocateDraws(weights, pool.length, options.repeats);
      const drawRandom = student.random.fork('draws');
      return {
        items,
        drawEpoch: () => drawSystematically(items, expectedDraws, drawRandom),
        extraLoss: addRehearsal(pathLoss, student, filters),
        memory: filters,
      };
    },
  };
}
