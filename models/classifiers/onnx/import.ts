import { formatShape, resolveShape, sameDim } from '../../../kernels/graph/shape.js';
import type { Tensor } from '../../../kernels/graph/tensor.js';
import { getErrorMessage, inputError } from '../../../shared/errors.js';
import { compareNames, mapValues } from '../../../shared/objects.js';
import { countElements, type Tensors } from '../../../shared/tensor/tensor.js';
import { flatten } from '../../nn/layers.js';
import {
  MAX_TENSOR_ELEMENTS,
  type MarkedLayer,
  networkToLayer,
  type TracedNetwork,
  traceNetwork,
} from '../traced-network.js';
import { rewriteChannelDropout } from './channel-dropout.js';
import { foldConstant, makeConstant } from './constant-folding.js';
import { findCutValue } from './cut-value.js';
import { decodeOnnx, type ExternalData, type OnnxFile, type OnnxNode } from './decode.js';
import { recoverDynamo } from './dynamo.js';
import { mixesExamples } from './fixed-batch.js';
import { applyFreezing } from './frozen-tensors.js';
import { getExampleShape, listInputNotes, splitExamples } from './inputs.js';
import { recoverLogits } from './logits.js';
import { describeModule } from './module-names.js';
import { attentionOperators } from './ops/attention.js';
import { convPoolOperators } from './ops/conv-pool.js';
import { convTransposeOperators } from './ops/conv-transpose.js';
import { einsumOperators } from './ops/einsum.js';
import { elementwiseOperators } from './ops/elementwise.js';
import { indexingOperators } from './ops/indexing.js';
import { layerOperators } from './ops/layers.js';
import { type ImportScope, type Operator, OperatorCall } from './ops/operator-call.js';
import { recurrentOperators } from './ops/recurrent.js';
import { resizeOperators } from './ops/resize.js';
import { shapeOperators } from './ops/shapes.js';
import { buildStateDict, quoteNames, type RecoveredGraph, reexportError } from './state-dict.js';
import { recoverTorchScript } from './torchscript.js';

export interface ImportedModel {
  network: TracedNetwork;
  /** The module's state dict. */
  weights: Tensors;
  /** Warnings for the user. */
  notes: string[];
}

export interface ImportSettings {
  /** The job's `train.freeze`. A frozen BatchNorm is traced with its running statistics. */
  freeze?: readonly string[];
  /** The newest format of stored network to use. The default is 1, which every client reads. */
  format?: number;
  /** The job's `model.cut`: the module whose output the network marks. */
  cut?: string;
}

export const operators: ReadonlyMap<string, Operator> = new Map(
  [
    attentionOperators,
    convPoolOperators,
    convTransposeOperators,
    einsumOperators,
    elementwiseOperators,
    indexingOperators,
    layerOperators,
    recurrentOperators,
    resizeOperators,
    shapeOperators,
  ].flatMap((group) => Object.entries(group)),
);

const MIN_OPSET = 11;

const FASTER_FORMAT_NOTE =
  'Grouped and transposed convolutions are composed from other operations, so that clients of release 0.1.0 can join. If there are none, set model.networkFormat to 2, which trains them faster.';

const hasGroupedOrTransposedConvolution = ({ nodes }: OnnxFile) =>
  nodes.some(
    ({ type, attributes }) => type === 'ConvTranspose' || (type === 'Conv' && (attributes.get('group') ?? 1) !== 1),
  );

/** Reads a model that `torch.onnx.export` wrote. */
export function importOnnx(
  bytes: Uint8Array,
  external: ExternalData = new Map(),
  { freeze, format = 1, cut }: ImportSettings = {},
): ImportedModel {
  const file = pruneUnusedNodes(rewriteChannelDropout(decodeOnnx(bytes, external)));
  checkOperators(file);
  checkOutputs(file);
  const exampleShape = getExampleShape(file.inputs);
  const fromDynamo = file.signature !== '' || file.nodes.some(({ name }) => name.startsWith('node_'));
  const recovered = fromDynamo ? recoverDynamo(file) : recoverTorchScript(file);
  const { weights, notes: freezingNotes } = applyFreezing(buildStateDict(recovered), recovered, freeze);
  const notes = new Set([...listInputNotes(file.inputs), ...recovered.notes, ...dropoutNotes(file), ...freezingNotes]);
  const cutValue = cut === undefined ? undefined : findCutValue(file, recovered.nodes, cut);
  const layer: MarkedLayer = {
    tensors: mapValues(weights, ({ dtype, shape, role = 'frozen' }) => ({ dtype, shape, role, initial: () => 0 })),
    forward(x, pass, markCut) {
      const visit = (name: string, value: Tensor) => (markCut && name === cutValue ? markCut(value) : value);
      const { logits, note } = recoverLogits(traceGraph(file, recovered, x, { pass, format, visit }));
      if (note) notes.add(note);
      // A segmentation model gives [batch, classes, height, width].
      return logits.rank > 2 && sameDim(logits.shape[0], x.shape[0]) ? flatten(logits) : logits;
    },
  };
  const network = traceNetwork(layer, exampleShape);
  // Clients validate the network this way, so an invalid one fails here, before the run starts.
  networkToLayer(network);
  if (format < 2 && hasGroupedOrTransposedConvolution(file)) notes.add(FASTER_FORMAT_NOTE);
  return { network, weights, notes: [...notes] };
}

/** Without optimisation, an export keeps what nothing reads, such as the indices of a maximum. */
function pruneUnusedNodes(file: OnnxFile): OnnxFile {
  const needed = new Set(file.outputs);
  const isNeeded = ({ outputs }: OnnxNode) => outputs.some((name) => name !== '' && needed.has(name));
  for (const node of file.nodes.toReversed()) if (isNeeded(node)) for (const name of node.inputs) needed.add(name);
  return { ...file, nodes: file.nodes.filter(isNeeded) };
}

const MAX_NAMED_MODULES = 3;

/** Such as `Det in "head" (Volume)`. */
function describeOperator(type: string, nodes: readonly OnnxNode[]): string {
  const modules = [...new Set(nodes.flatMap((node) => (node.type === type && describeModule(node)) || []))];
  if (modules.length === 0) return type;
  const unnamed = modules.length - MAX_NAMED_MODULES;
  return `${type} in ${modules.slice(0, MAX_NAMED_MODULES).join(', ')}${unnamed > 0 ? ` and ${unnamed} more` : ''}`;
}

function checkOperators({ nodes, opset }: OnnxFile): void {
  const unsupported = [...new Set(nodes.map(({ type }) => type))]
    .filter((type) => !operators.has(type))
    .sort(compareNames)
    .map((type) => describeOperator(type, nodes));
  if (unsupported.length > 0)
    throw inputError(
      `The model uses operators that Covey cannot train: ${unsupported.join('; ')}. Replace the layers that give them. docs/own-models.md lists the supported ones.`,
    );
  if (opset < MIN_OPSET) throw reexportError(`The file has opset ${opset}, and Covey reads ${MIN_OPSET} and later.`);
}

function checkOutputs({ outputs }: OnnxFile): void {
  if (outputs.length !== 1)
    throw inputError(
      `The model has ${outputs.length} outputs${outputs.length > 0 ? ` (${quoteNames(outputs)})` : ''}, and Covey needs one. Wrap it in a module whose forward returns one tensor.`,
    );
}

/** An export in eval mode leaves no trace of dropout, so its absence proves nothing. */
function dropoutNotes({ nodes, signature }: OnnxFile): string[] {
  const training =
    signature.includes('BUFFER_MUTATION') ||
    nodes.some(({ type, attributes }) => type === 'Dropout' || attributes.get('training_mode'));
  if (training) return [];
  const remedy = signature ? 'after model.train()' : 'with training=torch.onnx.TrainingMode.TRAINING';
  return [`The file has no dropout. If the module has some, export it ${remedy}.`];
}

/** `visit` sees each value that a node gives, and returns what later nodes read in its place. */
function traceGraph(
  file: OnnxFile,
  { nodes, initializers, roles }: RecoveredGraph,
  x: Tensor,
  { pass, format, visit }: Pick<ImportScope, 'pass' | 'format'> & { visit(name: string, value: Tensor): Tensor },
): Tensor {
  const scope: ImportScope = {
    pass,
    format,
    opset: file.opset,
    batch: file.inputs[0].shape[0],
    updates: new Map(),
    sequences: new Map(),
  };
  const values = splitExamples(x, file.inputs);
  const read = (name: string): Tensor => {
    const value = values.get(name);
    const stored = initializers.get(name);
    if (value) return value;
    if (!stored)
      throw inputError(
        `The value "${name}" is not one that Covey computes, such as a pooling's indices or a dropout's mask.`,
      );
    return roles.has(name) ? pass.get(name) : makeConstant(pass.trace, stored.data, stored.shape, stored.dtype);
  };
  for (const node of nodes) {
    for (const [i, value] of traceNode(node, read, scope).entries()) {
      // A node leaves out, or gives no name to, the optional outputs that it does not use.
      const name = node.outputs[i];
      if (name) values.set(name, visit(name, value));
    }
  }
  const y = read(file.outputs[0]);
  if (scope.batch !== undefined && !pass.seed && mixesExamples(y))
    throw reexportError(
      `The file is for batches of exactly ${scope.batch}, and Covey cannot tell what it means for others.`,
    );
  return y.rank === 1 && typeof y.shape[0] !== 'number' ? y.reshape([y.shape[0], 1]) : y;
}

function traceNode(node: OnnxNode, read: (name: string) => Tensor, scope: ImportScope): Tensor[] {
  try {
    const inputs = node.inputs.map((name) => (name && !scope.sequences.has(name) ? read(name) : undefined)) as Tensor[];
    const results = [(operators.get(node.type) as Operator)(inputs, new OperatorCall(node, scope))].flat();
    for (const { shape } of results) {
      const lengths = resolveShape(shape, { batch: 1 });
      if (
        !lengths.every((length) => Number.isInteger(length) && length >= 0) ||
        countElements(lengths.filter(Boolean)) > MAX_TENSOR_ELEMENTS
      )
        throw new RangeError(`its result would have the shape ${formatShape(shape)}`);
    }
    for (const [name, value] of scope.updates) scope.pass.set(name, value);
    return results.map(foldConstant);
  } catch (error) {
    const module = describeModule(node);
    const problem = `The ${node.type} ${module ? `in ${module}` : `node "${node.name}"`} cannot be imported: ${getErrorMessage(error).replace(/\.$/, '')}.`;
    if (!/batch/.test(getErrorMessage(error))) throw inputError(problem);
    throw reexportError(
      `${problem} The batch size may be fixed in the file, or the module may cut the batch apart, which Covey cannot.`,
    );
  }
}
