import { total } from '../../shared/math.js';
import { selectByPrefix, withPrefix } from '../../shared/objects.js';
import { type TensorSpecs, type Tensors, withData } from '../../shared/tensor/tensor.js';
import type { ParameterSpecs } from '../nn/layer.js';
import type { RankerModel } from './ranker.js';

// A model that trains in stages keeps the number of its stage among its weights, so that a saved one is used as it was trained.

type StagedModel = Pick<RankerModel, 'stages' | 'tensors'>;

export const stageTensors: ParameterSpecs = { stage: { dtype: 'int32', shape: [1], role: 'frozen', initial: () => 0 } };

export const readStage = ({ stage }: Tensors) => stage?.data[0] ?? 0;

export const stageAtRound = ({ stages = [] }: StagedModel, round: number) =>
  stages.slice(1).filter((_, i) => total(stages.slice(0, i + 1).map(({ rounds = 0 }) => rounds)) < round).length;

const listReferenceStages = (stages: StagedModel['stages'] = []) => [
  ...new Set(stages.flatMap(({ pins = [] }) => pins)),
];
const prefixByStage = <T>(
  names: readonly string[],
  getWeights: (name: string) => Readonly<Record<string, T>>,
): Record<string, T> => Object.assign({}, ...names.map((name) => withPrefix(`${name}.`, getWeights(name))));

export const referenceWeightSpecs = ({ stages, tensors }: StagedModel): TensorSpecs =>
  prefixByStage(listReferenceStages(stages), () => tensors);

export const referenceWeightsAt = (stage: string, referenceWeights: Tensors = {}) =>
  selectByPrefix(`${stage}.`, referenceWeights);

/** Marks the weights with the stage of `round`, and pins them for each stage that has just ended and will be needed. */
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
