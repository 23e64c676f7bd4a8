import type { ParameterSpecs } from '../../models/layer.js';
import { total, underPrefix, withPrefix } from '../../shared/records.js';
import { type TensorSpecs, type Tensors, withData } from '../../shared/tensor.js';
import type { Behaviour } from './ranker.js';

// A model that trains in stages keeps the number of its stage among its weights, so that a saved one is used as it was trained.

type Staged = Pick<Behaviour, 'stages' | 'tensors'>;

export const stageTensors: ParameterSpecs = { stage: { dtype: 'int32', shape: [1], role: 'frozen', initial: () => 0 } };

export const stageIn = ({ stage }: Tensors) => stage?.data[0] ?? 0;

export const stageAt = ({ stages = [] }: Staged, round: number) =>
  stages.slice(1).filter((_, i) => total(stages.slice(0, i + 1).map(({ rounds = 0 }) => rounds)) < round).length;

const pinsOf = (stages: Staged['stages'] = []) => [...new Set(stages.flatMap(({ pins = [] }) => pins))];
const pinned = <T>(
  names: readonly string[],
  weightsOf: (name: string) => Readonly<Record<string, T>>,
): Record<string, T> => Object.assign({}, ...names.map((name) => withPrefix(`${name}.`, weightsOf(name))));

export const pinnedSpecs = ({ stages, tensors }: Staged): TensorSpecs => pinned(pinsOf(stages), () => tensors);

export const pinnedAt = (stage: string, all: Tensors = {}) => underPrefix(`${stage}.`, all);

/** Marks the weights with the stage of `round`, and pins them for each stage that has just ended and will be needed. */
export function enterStage(
  model: Staged,
  round: number,
  { weights, pinned: before = {} }: { weights: Tensors; pinned?: Tensors },
) {
  if (!model.stages) return { weights };
  const stage = stageAt(model, round);
  const ended = model.stages.slice(0, stage).map(({ name }) => name);
  const needed = pinsOf(model.stages.slice(stage)).filter((name) => ended.includes(name));
  return {
    weights: { ...weights, stage: withData(stageTensors.stage, Int32Array.of(stage)) },
    pinned: pinned(needed, (name) => ({ ...weights, ...pinnedAt(name, before) })),
  };
}
