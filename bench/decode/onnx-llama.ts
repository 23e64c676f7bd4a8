import { open, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import {
  encodeOnnxModel,
  externalData,
  type Initializer,
  type NodeDefinition,
  type ValueInfo,
} from '../../kernels/cpu/onnx-encode.js';
import { symbolic } from '../../kernels/graph/shape.js';
import { readExpanded } from '../../kernels/mapped-tensors.js';
import type { LanguageModel } from '../../models/language/model.js';
import { range } from '../../shared/math.js';
import { readMappedTensor } from '../../shared/node/read-tensor-from-file.js';
import { asBytes, float32, type HostTensor, type MappedTensor } from '../../shared/tensor/tensor.js';

const WEIGHTS_FILE = 'weights.bin';

/** The names of each layer's cached keys and values. A step takes `past.NAME`, and gives `present.NAME`. */
export const listCacheNames = (layers: number) => range(layers).flatMap((layer) => [`${layer}.key`, `${layer}.value`]);

function transpose({ shape: [rows, columns], data }: HostTensor): HostTensor {
  const result = new Float32Array(data.length);
  for (let row = 0; row < rows; row++)
    for (let column = 0; column < columns; column++) result[column * rows + row] = data[row * columns + column];
  return float32(result, [columns, rows]);
}

/**
 * Writes the base model of a Llama with tied embeddings into `folder`, in float32, and returns the model's path. It uses the
 * fused operators that ONNX Runtime has for language models, so that its provider runs its own best kernels.
 */
export async function writeOnnxLlama(model: LanguageModel, maxPositions: number, folder: string): Promise<string> {
  const { layers, heads, keyValueHeads, headWidth, epsilon, rope, vocabulary } = model.decoder.architecture;
  const frozen = await model.frozen();
  const nodes: NodeDefinition[] = [];
  const tensors = new Map<string, () => Promise<HostTensor>>();

  const read = (name: string) => readExpanded(readMappedTensor, frozen[`model.${name}.weight`] as MappedTensor);
  const constant = (name: string, make: () => Promise<HostTensor>) => {
    tensors.set(name, make);
    return name;
  };
  const weight = (name: string) => constant(name, () => read(name));
  const node = (
    type: string,
    inputs: string[],
    attributes: NodeDefinition['attributes'] = {},
    moreOutputs: string[] = [],
  ) => {
    const output = `value${nodes.length}`;
    nodes.push({ type, inputs, attributes, outputs: [output, ...moreOutputs] });
    return output;
  };
  const project = (x: string, name: string) =>
    node('MatMul', [x, constant(`${name}.transposed`, async () => transpose(await read(name)))]);
  const [cos, sin] = (['cos', 'sin'] as const).map((f) =>
    constant(f, async () => {
      const table = range(maxPositions).flatMap((position) =>
        (rope?.frequencies ?? []).map((rate) => Math[f](position * rate)),
      );
      return float32(table, [maxPositions, headWidth / 2]);
    }),
  );

  const norm = { epsilon: { float: epsilon } };
  let residual = node('Gather', [weight('embed_tokens'), 'tokens']);
  const addAndNormalize = (branch: string, name: string) => {
    const inputs = [residual, branch, weight(name)];
    residual = `${name}.sum`;
    return node(
      'com.microsoft.SkipSimplifiedLayerNormalization',
      inputs,
      norm,
      name === 'norm' ? [] : ['', '', residual],
    );
  };
  let x = node('SimplifiedLayerNormalization', [residual, weight('layers.0.input_layernorm')], norm);
  for (const layer of range(layers)) {
    const prefix = `layers.${layer}`;
    const operands = [...'qkv'].map((letter) => project(x, `${prefix}.self_attn.${letter}_proj`));
    const attended = node(
      'com.microsoft.GroupQueryAttention',
      [...operands, `past.${layer}.key`, `past.${layer}.value`, 'lastPosition', 'length', cos, sin],
      { num_heads: heads, kv_num_heads: keyValueHeads, do_rotary: 1 },
      [`present.${layer}.key`, `present.${layer}.value`],
    );
    x = addAndNormalize(project(attended, `${prefix}.self_attn.o_proj`), `${prefix}.post_attention_layernorm`);
    const gate = node('com.microsoft.QuickGelu', [project(x, `${prefix}.mlp.gate_proj`)], { alpha: { float: 1 } });
    const gated = node('Mul', [gate, project(x, `${prefix}.mlp.up_proj`)]);
    const nextNorm = layer + 1 < layers ? `layers.${layer + 1}.input_layernorm` : 'norm';
    x = addAndNormalize(project(gated, `${prefix}.mlp.down_proj`), nextNorm);
  }
  nodes.push({ type: 'Identity', inputs: [project(x, 'embed_tokens')], outputs: ['logits'], attributes: {} });

  const time = symbolic('time');
  const describeCache = (prefix: string) =>
    listCacheNames(layers).map(
      (name): ValueInfo => ({
        name: `${prefix}.${name}`,
        type: 'float32',
        shape: [1, keyValueHeads, symbolic(prefix), headWidth],
      }),
    );
  const inputs: ValueInfo[] = [
    { name: 'tokens', type: 'int32', shape: [1, time] },
    { name: 'lastPosition', type: 'int32', shape: [1] },
    { name: 'length', type: 'int32', shape: [] },
    ...describeCache('past'),
  ];
  const outputs: ValueInfo[] = [
    { name: 'logits', type: 'float32', shape: [1, time, vocabulary] },
    ...describeCache('present'),
  ];
  const graph = {
    name: 'llama',
    nodes,
    initializers: await writeWeights(tensors, folder),
    inputs,
    outputs,
    values: [],
  };
  const path = join(folder, 'model.onnx');
  await writeFile(path, encodeOnnxModel({ graph, opset: 18, metadata: {} }));
  return path;
}

async function writeWeights(
  tensors: ReadonlyMap<string, () => Promise<HostTensor>>,
  folder: string,
): Promise<Initializer[]> {
  const file = await open(join(folder, WEIGHTS_FILE), 'w');
  try {
    const initializers: Initializer[] = [];
    let offset = 0;
    for (const [name, make] of tensors) {
      const { shape, data } = await make();
      await file.writeFile(asBytes(data));
      initializers.push({ name, type: 'float32', shape, data: externalData(WEIGHTS_FILE, offset, data.byteLength) });
      offset += data.byteLength;
    }
    return initializers;
  } finally {
    await file.close();
  }
}
