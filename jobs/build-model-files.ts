import { getModelAdapter } from '../domains/index.js';
import { MODEL_FILE, type ModelFiles, type TrainedWeights } from '../domains/model-file.js';
import { type Domain, groupPrefix, type Setup } from '../federation/contract.js';
import { selectByPrefix, withPrefix } from '../shared/objects.js';
import type { Tensors } from '../shared/tensor/tensor.js';
import { getGroupModel } from './instance.js';

type AnySetup = Setup<unknown, Domain>;

/** The run's model as one safetensors file. */
export const encodeModel = (trained: TrainedWeights, setup: AnySetup): Uint8Array =>
  getModelAdapter(setup.model).encodeModel(trained, setup);

function encodeFiles(model: Domain['model'], trained: TrainedWeights, setup: AnySetup): ModelFiles {
  const folder = getModelAdapter(model).encodeFolder?.(model, trained.weights, setup);
  return folder ?? { [MODEL_FILE]: encodeModel(trained, { ...setup, model }) };
}

/** The files of the model of a client in `group`. */
export const buildModelFiles = (trained: TrainedWeights, setup: AnySetup, group?: string): ModelFiles =>
  encodeFiles(getGroupModel(setup, group), trained, setup);

/** A group's part of the shared model, or all of it if groups have no parts of their own. */
export function selectGroupWeights(shared: Tensors, group?: string): Tensors {
  const groupWeights = selectByPrefix(groupPrefix(group), shared);
  return Object.keys(groupWeights).length ? groupWeights : shared;
}

/** The shared model, or else each group's under `groups/`. */
export function buildSharedModelFiles(shared: Tensors, setup: AnySetup): ModelFiles {
  const groups = [...setup.groups.keys()].filter((group) => selectGroupWeights(shared, group) !== shared);
  if (groups.length === 0) return buildModelFiles({ weights: shared }, setup);
  return Object.assign(
    {},
    ...groups.map((group) =>
      withPrefix(`groups/${group}/`, buildModelFiles({ weights: selectGroupWeights(shared, group) }, setup, group)),
    ),
  );
}

/** The server's own model, under `server/`. */
export const buildServerModelFiles = (weights: Tensors, setup: AnySetup): ModelFiles =>
  withPrefix('server/', encodeFiles(setup.serverModel as Domain['model'], { weights }, setup));
