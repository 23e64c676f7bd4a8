import { requireFixedDim, symbolic } from '../../kernels/graph/shape.js';
import { traceStep } from '../../kernels/graph/trace.js';
import { SettingError } from '../../shared/settings.js';
import { countElements } from '../../shared/tensor/tensor.js';
import { type ExtractorAndHead, unknownLayerError } from '../classifiers/halves.js';
import { Pass } from '../nn/layer.js';
import { flatten } from '../nn/layers.js';
import { chain, type Stage } from '../nn/stages.js';
import { stateless } from './family.js';
import type { PretrainedNetwork } from './network.js';

/** How many stages come before the cut. A module that spans several, such as `layer3`, stands for the last of them. */
function countStagesBefore({ stages }: PretrainedNetwork, cut: string): number {
  const names = stages.map(({ name }) => name);
  const count = 1 + names.findLastIndex((name) => `${name}.`.startsWith(`${cut}.`));
  if (count === 0) throw unknownLayerError(cut, names.slice(0, -1));
  if (count === names.length)
    throw new SettingError(['model', 'cut'], `nothing comes after "${cut}". Name an earlier layer.`);
  return count;
}

/** The shape of what these stages make of one example. */
function inferOutputShape(stages: readonly Stage[], { preprocessing: input }: PretrainedNetwork): number[] {
  const layer = chain(stages);
  const example = input.kind === 'image' ? [input.channels, input.size, input.size] : [1];
  const { nodes, outputs } = traceStep(
    layer.tensors,
    { x: { dtype: 'float32', shape: [symbolic('batch'), ...example] } },
    ({ x }, trace) => ({ y: layer.forward(x, new Pass(trace)) }),
  );
  return nodes[outputs.y].shape.slice(1).map((dim) => requireFixedDim(dim, 'A feature axis'));
}

/**
 * Cuts a network after the layer `cut`, or else after its backbone. `stages` are the network's own, with their frozen tensors
 * built in.
 */
export function cutStages(network: PretrainedNetwork, stages: readonly Stage[], cut?: string): ExtractorAndHead {
  const count = cut === undefined ? network.backboneStageCount : countStagesBefore(network, cut);
  const shape = cut === undefined ? [network.width] : inferOutputShape(network.stages.slice(0, count), network);
  const head = chain([stateless((x) => x.reshape([x.shape[0], ...shape])), ...stages.slice(count)]);
  const lastOfBackbone = network.stages[network.backboneStageCount - 1].name;
  const advice = `. Cut after "${lastOfBackbone}", which is the default`;
  const hasFrozenHead = Object.keys(chain(network.stages.slice(count)).tensors).some((name) => !(name in head.tensors));
  let whyInseparable: string | undefined;
  if (network.preprocessing.kind === 'text' && shape.length > 1)
    whyInseparable = `that layer gives a vector for each token${advice}`;
  else if (hasFrozenHead) whyInseparable = `some layers after it are frozen${advice}`;
  return {
    extractor: chain([...stages.slice(0, count), stateless(flatten)]),
    head,
    width: countElements(shape),
    whyInseparable,
  };
}
