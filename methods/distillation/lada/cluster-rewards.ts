import { kMeans } from '../../../models/index.js';
import { nllLoss, type SeededRandom, tokenizeFinalTurns, weightPerToken } from '../../index.js';
import { poolTrainSettings } from '../options.js';
import type { ExtraLoss, HostLoss, Party, SelectedSample } from '../sample-selector.js';
import type { CandidateSample } from './candidates.js';
import type { LadaSetup } from './options.js';
import type { Probe } from './probes.js';
import { computeTrialRewards, runTrials, type TrialLoss } from './trial-training-rewards.js';

/** What all of one student's trials in a round have in common. */
export interface TrialPlan {
  readonly student: Party;
  readonly probe: Probe;
  readonly hostLoss: HostLoss;
  readonly pathLoss: ExtraLoss;
}

function createTrialLoss(
  { options, pool = [] }: LadaSetup,
  { hostLoss, pathLoss }: TrialPlan,
): TrialLoss<readonly SelectedSample[]> {
  if (options.trialLoss === 'full')
    return {
      computeLoss: hostLoss.computeLoss,
      buildExamples: async (batch, copy) => hostLoss.buildExamples(batch, await pathLoss(batch, copy)),
    };
  return {
    computeLoss: nllLoss,
    async buildExamples(batch, { model }) {
      const records = batch.map(({ sample }) => pool[sample]);
      return weightPerToken(tokenizeFinalTurns(model, records));
    },
  };
}

/** Step 5. A cluster of one peer's samples shares one reward, from a trial on the samples nearest its centre. */
export async function rewardClusters(
  setup: LadaSetup,
  plan: TrialPlan,
  { peer, candidates }: { peer: number; candidates: readonly CandidateSample[] },
  random: SeededRandom,
): Promise<{ context: readonly number[]; reward: number }[]> {
  const { job, options } = setup;
  const { student, probe } = plan;
  if (options.reward === 'gain' && probe.sequences.length === 0) return [];
  const tried = candidates.filter(({ sample }) => !probe.samples.has(sample));
  const contexts = tried.map(({ context }) => context);
  const clusters = kMeans(contexts, options.trials.clusters, random);
  const batches = clusters.map((members) =>
    members.slice(0, options.host.batchSize).map((member) => ({ peer, sample: tried[member].sample })),
  );
  const settings = { ...poolTrainSettings(job, options.host, student.round), steps: options.trials.steps };
  const scores = await runTrials(student, settings, createTrialLoss(setup, plan), probe.sequences, batches);
  const rewards = computeTrialRewards(scores, options.reward);
  return clusters.flatMap((members, k) => members.map((member) => ({ context: contexts[member], reward: rewards[k] })));
}
