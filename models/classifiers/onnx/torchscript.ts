// Recovers the state dict from a file of the TorchScript exporter (dynamo=False), which has only names to go by.

import { range } from '../../../shared/math.js';
import { type HostTensor, type Role, sameSpec } from '../../../shared/tensor/tensor.js';
import type { OnnxFile, OnnxNode } from './decode.js';
import {
  findRunningStatistics,
  insertTranspose,
  quoteNames,
  type RecoveredGraph,
  reexportError,
  transposeMatrix,
} from './state-dict.js';

type Initializers = Map<string, HostTensor>;

/** Whether the exporter made up this name, for a tensor that it computed from parameters. */
const isDerived = (name: string) => /^(onnx::|\/|_v_\d+$|\d+$)/.test(name);
const isParameter = (name: string) => /(^|\.)((in|q|k|v)_proj_)?(weight|bias)(_[ih]h(_l\d+(_reverse)?)?)?$/.test(name);
const equal = (a: HostTensor, b: HostTensor) => sameSpec(a, b) && a.data.every((value, i) => value === b.data[i]);

/** Equal tensors are stored once, and an Identity gives each of the others its name. */
function unmerge(node: OnnxNode, initializers: Initializers): OnnxNode[] {
  const original = initializers.get(node.inputs[0]);
  if (node.type !== 'Identity' || !/^Identity_\d+$/.test(node.name) || !original) return [node];
  initializers.set(node.outputs[0], { ...original, data: original.data.slice() });
  return [];
}

/** The weight of a linear layer on sequences is stored transposed and nameless. The layer's bias gives the name. */
function untranspose(node: OnnxNode, file: OnnxFile, initializers: Initializers): OnnxNode[] {
  const matrix = initializers.get(node.inputs[1]);
  if (node.type !== 'MatMul' || matrix?.shape.length !== 2 || !isDerived(node.inputs[1])) return [node];
  const sum = file.nodes.find(({ type, inputs }) => type === 'Add' && inputs.includes(node.outputs[0]));
  const bias = sum?.inputs.find((input) => isParameter(input) && input.endsWith('bias'));
  if (!bias) return [node];
  const name = bias.replace(/bias$/, 'weight');
  const weight = transposeMatrix(matrix);
  const tied = [...file.initializers].some(
    ([other, tensor]) => other !== name && !isDerived(other) && equal(tensor, weight),
  );
  if (tied || !equal(initializers.get(name) ?? weight, weight)) return [node];
  initializers.set(name, weight);
  return insertTranspose(node, name);
}

function hasZeroRow({ shape: [rows, width], data }: HostTensor): boolean {
  return width > 1 && range(rows).some((row) => data.subarray(row * width, (row + 1) * width).every((value) => !value));
}

export function recoverTorchScript(file: OnnxFile): RecoveredGraph {
  const initializers = new Map(file.initializers);
  const nodes = file.nodes
    .flatMap((node) => unmerge(node, initializers))
    .flatMap((node) => untranspose(node, file, initializers));
  const usedNames = new Set(nodes.flatMap(({ inputs }) => inputs));
  const folded = [...initializers]
    .filter(([name, { dtype }]) => isDerived(name) && usedNames.has(name) && dtype === 'float32')
    .map(([name]) => name);
  if (folded.length > 0) {
    const what = folded.some((name) => name.startsWith('onnx::Conv')) ? 'BatchNorm' : 'parameters';
    throw reexportError(
      `The exporter has folded ${what} into ${quoteNames(folded)}, so trained weights would not load back. With dynamo=False it needs training=torch.onnx.TrainingMode.TRAINING and do_constant_folding=False.`,
    );
  }

  const statistics = findRunningStatistics(nodes);
  const roles = new Map<string, Role>();
  const ambiguousNames: string[] = [];
  for (const [name, { dtype }] of initializers) {
    if (isDerived(name)) continue;
    if (dtype !== 'float32') roles.set(name, 'frozen');
    else if (statistics.has(name)) roles.set(name, 'statistic');
    else if (isParameter(name)) roles.set(name, 'trainable');
    else ambiguousNames.push(name);
  }
  if (ambiguousNames.length > 0)
    throw reexportError(
      `With dynamo=False, the file does not tell parameters from buffers, so the role of ${quoteNames(ambiguousNames)} is unknown.`,
    );

  const tables = new Set(
    nodes.flatMap(({ type, inputs }) => (type === 'Gather' && roles.has(inputs[0]) ? inputs[0] : [])),
  );
  const notes = [...initializers]
    .filter(([name, table]) => tables.has(name) && hasZeroRow(table))
    .map(
      ([name]) =>
        `"${name}" seems to have a padding_idx, which dynamo=False does not record. That row will be trained too; with dynamo=True it is not.`,
    );
  // In training mode a BatchNormalization also gives its new statistics.
  const updatedStatistics = findRunningStatistics(nodes.filter(({ outputs }) => outputs.length > 1));
  return { nodes, initializers, roles, updatedStatistics, notes };
}
