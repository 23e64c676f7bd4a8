import { selectByPrefix, withPrefix } from '../../shared/objects.js';
import { type TensorSpecs, type Tensors, withData } from '../../shared/tensor/tensor.js';
import type { ParameterSpecs } from '../nn/layer.js';
import type { RankerModel } from './ranker.js';

// Training in stages, such as supervised learning and then reinforcement learning. The index of the stage is stored
// among the weights, so that a saved model is served in the way that it was last trained.

type StagedModel = Pick<RankerModel, 'stages' | 'tensors'>;

/** A model with stages adds these to its `tensors`. */
export const stageTensors: ParameterSpecs = { stage: { dtype: 'int32', shape: [1], role: 'frozen', initial: () => 0 } };

/** The index of the stage that the weights are in. It is 0 for a model with no stages. */
export const readStage = ({ stage }: Tensors) => stage?.data[0] ?? 0;

/** The index of the stage that trains in `round`, which counts from 1. */
export function stageAtRound({ stages = [] }: StagedModel, round: number): number {
  let lastRound = 0;
  for (const [stage, { rounds = 0 }] of stages.entries()) {
    lastRound += rounds;
    if (round <= lastRound) return stage;
  }
  return Math.max(0, stages.length - 1);
}

const listReferenceStages = (stages: StagedModel['stages'] = []) => [
  ...new Set(stages.flatMap(({ pins = [] }) => pins)),
];
const prefixByStage = <T>(
  names: readonly string[],
  getWeights: (name: string) => Readonly<Record<string, T>>,
): Record<string, T> => Object.assign({}, ...names.map((name) => withPrefix(`${name}.`, getWeights(name))));

/**
 * The types of all the reference weights that may be sent: a copy of the model for each stage that a later one pins.
 */
export const referenceWeightSpecs = ({ stages, tensors }: StagedModel): TensorSpecs =>
  prefixByStage(listReferenceStages(stages), () => tensors);

/** The final weights of one earlier stage, out of the `pinned` weights of all of them. */
export const referenceWeightsAt = (stage: string, referenceWeights: Tensors = {}) =>
  selectByPrefix(`${stage}.`, referenceWeights);

/**
 * Prepares the weights for `round`: records its stage in them, and keeps a frozen copy for each finished stage that
 * this stage or a later one uses as a reference. A stage that has just ended is copied from the current weights.
 */
export function enterStage(
  model: StagedModel,
  round: number,
  { weights, pinned: previousReferences = {} }: { weights: Tensors; pinned?: Tensors },
) {
  if (!model.stages) return { weights };
  const stage = stageAtRound(model, round);
  const finishedStages = model.stages.slice(0, stage).map(({ name }) => name);
  const neededStages = listReferenceStages(model.stages.slice(stage)).filter((name) => finishedStages.includes(name));
  return {
    weights: { ...weights, stage: withData(stageTensors.stage, Int32Array.of(stage)) },
    pinned: prefixByStage(neededStages, (name) => ({ ...weights, ...referenceWeightsAt(name, previousReferences) })),
  };
}
