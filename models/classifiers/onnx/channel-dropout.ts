// Dropout1d and Dropout2d have no ONNX operator. The dynamo exporter writes their mask as (random < keep) / keep, which
// would be random in inference too. The same mask is ordinary dropout on a tensor of ones.

import { float32 } from '../../../shared/tensor/tensor.js';
import type { OnnxAttribute, OnnxFile, OnnxNode } from './decode.js';
import { reexportError } from './state-dict.js';

const MAX_CASTS = 2;

export function rewriteChannelDropout(file: OnnxFile): OnnxFile {
  const producers = new Map(file.nodes.map((node) => [node.outputs[0], node]));
  const findProducer = (name: string | undefined, casts = MAX_CASTS): OnnxNode | undefined => {
    const node = producers.get(name ?? '');
    return casts > 0 && node?.type.startsWith('Cast') ? findProducer(node.inputs[0], casts - 1) : node;
  };
  const parseKeepProbability = (node: OnnxNode | undefined) =>
    /aten\.(?:bernoulli\.p|div\.Scalar)\]\(args = \(%\w+, ([\d.]+)\)/.exec(node?.origin ?? '')?.[1];

  const rewrite = (node: OnnxNode): OnnxNode[] => {
    const keep = node.type === 'Div' && parseKeepProbability(node);
    const less = findProducer(node.inputs[0]);
    const random = findProducer(less?.inputs[0]);
    if (!keep || less?.type !== 'Less' || random?.type !== 'RandomUniformLike' || parseKeepProbability(random) !== keep)
      return [node];
    if (file.inputs[0]?.shape[0] !== undefined)
      throw reexportError('The file has one mask of channel dropout for a fixed batch size.');
    const [mask] = node.outputs;
    const makeNode = (
      type: string,
      input: string,
      output: string,
      attributes: Record<string, OnnxAttribute> = {},
    ): OnnxNode => ({
      ...node,
      type,
      inputs: [input],
      outputs: [output],
      attributes: new Map(Object.entries(attributes)),
    });
    return [
      makeNode('Shape', random.inputs[0], `${mask}/shape`),
      makeNode('ConstantOfShape', `${mask}/shape`, `${mask}/ones`, { value: float32([1]) }),
      makeNode('Dropout', `${mask}/ones`, mask, { ratio: 1 - Number(keep) }),
    ];
  };
  return { ...file, nodes: file.nodes.flatMap(rewrite) };
}
