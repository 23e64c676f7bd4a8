// Recovers the state dict from a file of the dynamo exporter. Its optimiser transposes weights, merges equal ones and
// drops biases of 0. But the file lists the module's tensors, and each node names those that its PyTorch call read.

import { inputError } from '../../../shared/errors.js';
import { type HostTensor, type Role, zeros } from '../../../shared/tensor/tensor.js';
import type { OnnxFile, OnnxNode } from './decode.js';
import {
  batchCounterName,
  findRunningStatistics,
  insertTranspose,
  quoteNames,
  type RecoveredGraph,
  reexportError,
  transposeMatrix,
} from './state-dict.js';

interface SignatureEntry {
  /** Its name in a node's origin. */
  placeholder: string;
  kind: string;
  name: string;
  inStateDict: boolean;
}

function parseSignature(signature: string): SignatureEntry[] {
  const lines = signature.matchAll(/^(\w+): (\w+) target='(.*)'( persistent=False)?/gm);
  return Array.from(lines, ([, placeholder, kind, name, transient]) => ({
    placeholder,
    kind,
    name,
    inStateDict: kind === 'PARAMETER' || (kind === 'BUFFER' && !transient),
  }));
}

/** The ATen function that a node came from, and its arguments other than lists. */
function parseAtenCall({ origin }: OnnxNode): { aten: string; args: string[] } {
  const [, aten = '', args = ''] = /aten\.(\w+)\.\w+\]\(args = \((.*)\), kwargs/.exec(origin) ?? [];
  return {
    aten,
    args: args
      .replace(/, \[[^[\]]*\]/g, '')
      .split(', ')
      .map((arg) => arg.replace(/^%|,$/g, '')),
  };
}

/**
 * For each ONNX operator: the ATen functions that it can come from, and the position among their arguments of each of
 * its inputs.
 */
const bindings = new Map<string, { aten: RegExp; args: (number | undefined)[] }>([
  ['Gemm', { aten: /^linear$/, args: [undefined, 1, 2] }],
  ['MatMul', { aten: /^linear$/, args: [undefined, 1] }],
  ['Transpose', { aten: /^linear$/, args: [1] }],
  ['Add', { aten: /^linear$/, args: [undefined, 2] }],
  ['Conv', { aten: /^conv(\dd|olution)$/, args: [undefined, 1, 2] }],
  ['Gather', { aten: /^embedding$/, args: [0] }],
  ['LayerNormalization', { aten: /layer_norm$/, args: [undefined, 1, 2] }],
  ['BatchNormalization', { aten: /batch_norm/, args: [undefined, 1, 2, 3, 4] }],
]);

/**
 * Points a node's inputs back at the module's tensors that its PyTorch call read, and adds those to `recoveredTensors`.
 */
function rebind(
  node: OnnxNode,
  names: Map<string, string>,
  file: OnnxFile,
  recoveredTensors: Map<string, HostTensor>,
): OnnxNode[] {
  const call = parseAtenCall(node);
  const binding = bindings.get(node.type);
  if (!binding?.aten.test(call.aten)) return [node];
  const inputs = [...node.inputs];
  let isTransposed = false;
  for (const [slot, arg] of binding.args.entries()) {
    const name = arg === undefined ? undefined : names.get(call.args[arg]);
    if (!name) continue;
    let value = file.initializers.get(inputs[slot]);
    const weight = recoveredTensors.get(inputs[1]);
    if (slot === 2 && !inputs[slot] && weight && (node.type === 'Gemm' || node.type === 'Conv'))
      value = zeros({ dtype: 'float32', shape: weight.shape.slice(0, 1) });
    if (!value) continue;
    if (slot === 1 && (node.type === 'MatMul' || (node.type === 'Gemm' && !node.attributes.get('transB')))) {
      if (value.shape.length !== 2) continue;
      value = transposeMatrix(value);
      isTransposed = true;
    }
    if (!recoveredTensors.has(name)) recoveredTensors.set(name, value);
    inputs[slot] = name;
  }
  const bound = { ...node, inputs: Array.from(inputs, (input) => input ?? '') };
  return isTransposed ? insertTranspose(bound, inputs[1]) : [bound];
}

/** ONNX has no place for an embedding's `padding_idx`, so it becomes an attribute of our own. */
function withPaddingIndex(node: OnnxNode): OnnxNode {
  const { aten, args } = parseAtenCall(node);
  if (node.type !== 'Gather' || aten !== 'embedding' || !/^\d+$/.test(args[2] ?? '')) return node;
  return { ...node, attributes: new Map([...node.attributes, ['padding_idx', Number(args[2])]]) };
}

const isUniform = ({ data }: HostTensor) => data.every((value) => value === data[0]);
const isMask = ({ data }: HostTensor) => data.every((value) => value === 0 || value === 1 || value < -1e30);

/** Tensors that the exporter's optimiser may have computed from a parameter, or merged with one. */
function findFoldedTensors(
  nodes: readonly OnnxNode[],
  initializers: RecoveredGraph['initializers'],
  entries: SignatureEntry[],
): string[] {
  const byName = new Map(
    entries.flatMap(
      (entry) =>
        [
          [entry.name, entry],
          [entry.placeholder, entry],
        ] as const,
    ),
  );
  const consumers = new Map<string, OnnxNode[]>();
  for (const node of nodes)
    for (const input of node.inputs) consumers.set(input, [...(consumers.get(input) ?? []), node]);
  return [...initializers]
    .filter(([name, tensor]) => {
      const entry = byName.get(name);
      const consumerNodes = consumers.get(name);
      if (!consumerNodes || tensor.dtype !== 'float32') return false;
      if (!entry) return !isUniform(tensor) && !isMask(tensor);
      const isUnrelatedNode = (node: OnnxNode) =>
        node.origin !== '' && !node.origin.split(/\W+/).includes(entry.placeholder);
      return (
        entry.kind === 'PARAMETER' &&
        consumerNodes.length > 1 &&
        isUniform(tensor) &&
        consumerNodes.some(isUnrelatedNode)
      );
    })
    .map(([name]) => name);
}

export function recoverDynamo(file: OnnxFile): RecoveredGraph {
  const entries = parseSignature(file.signature);
  const state = entries.filter(({ inStateDict }) => inStateDict);
  if (state.length === 0)
    throw reexportError(
      'The file lists no parameters: the module has none, PyTorch is too old, or a tool has rewritten the file.',
    );
  const names = new Map(state.map(({ placeholder, name }) => [placeholder, name]));
  const initializers = new Map(file.initializers);
  const nodes = file.nodes.flatMap((node) => rebind(withPaddingIndex(node), names, file, initializers));

  const statistics = findRunningStatistics(nodes);
  const counters = new Set([...statistics].map(batchCounterName));
  const stored = state.filter(({ name }) => !counters.has(name));
  const missing = stored.map(({ name }) => name).filter((name) => !initializers.has(name));
  if (missing.length > 0) {
    const cause = missing.some(batchCounterName)
      ? 'The exporter folds BatchNorm into the layer before it.'
      : 'The exporter folds or merges tensors, and always leaves out unused ones and second names: delete those from the module.';
    throw reexportError(
      `The file lacks the module's ${quoteNames(missing)}, so trained weights would not load back. ${cause}`,
    );
  }
  const folded = findFoldedTensors(nodes, initializers, entries);
  if (folded.length > 0) throw reexportError(`The exporter may have folded parameters into ${quoteNames(folded)}.`);
  const mutated = entries.filter(({ kind }) => kind === 'BUFFER_MUTATION').map(({ name }) => name);
  const changed = mutated.filter((name) => !statistics.has(name) && !counters.has(name));
  if (changed.length > 0)
    throw inputError(`The module changes ${quoteNames(changed)} as it runs. Only BatchNorm may change a buffer.`);

  const inferRole = ({ kind, name }: SignatureEntry): Role =>
    kind === 'PARAMETER' ? 'trainable' : statistics.has(name) ? 'statistic' : 'frozen';
  const roles = new Map(stored.map((entry) => [entry.name, inferRole(entry)]));
  return { nodes, initializers, roles, updatedStatistics: new Set(mutated), notes: [] };
}
