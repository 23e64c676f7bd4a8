// The network that a client of FedPDM or FedCG trains, when a half of it is pretrained or imported: the client's own
// extractor, a tanh, and the classifier that all clients share.
import { SettingError } from '../../shared/settings.js';
import { type Layer, sequential } from '../nn/layer.js';
import { linear } from '../nn/layers.js';
import { chain } from '../nn/stages.js';
import type { Encoder } from '../pretrained/encoder.js';
import type { ExtractorAndHead } from './halves.js';
import { networkToLayer, type TracedNetwork } from './traced-network.js';

interface CutModel {
  readonly options: { readonly name: string; readonly cut?: unknown };
  readonly halves: ExtractorAndHead;
  readonly encoder?: Encoder;
}

/** Puts `classifier`, which takes a vector of features, in place of a model's head. */
export function replaceHead(
  { options, halves, encoder }: CutModel,
  classifier: TracedNetwork,
): Layer & Omit<CutModel, 'options'> {
  const [width] = classifier.input;
  // Pretrained backbones differ in their widths and in what each feature means. And a frozen one could not align its features.
  const needsProjection = encoder !== undefined && (options.cut === undefined || halves.width !== width);
  if (!needsProjection && halves.width !== width)
    throw new SettingError(
      ['model'],
      `the extractor gives ${halves.width} features, but the classifier takes ${width}.`,
    );
  const projection = sequential(needsProjection ? { projection: linear(halves.width, width) } : {});
  // A built-in extractor may use the same names as the classifier.
  const backbone = encoder || options.name === 'onnx' ? halves.extractor : sequential({ extractor: halves.extractor });
  const head = networkToLayer(classifier);
  const afterBackbone = chain([projection, sequential({ features: (x) => x.tanh() }), head]);
  return {
    ...chain([backbone, afterBackbone]),
    halves: { extractor: chain([backbone, projection]), projection, head, width },
    encoder: encoder && {
      ...encoder,
      network: { ...encoder.network, width: halves.width },
      backbone,
      head: afterBackbone,
    },
  };
}
