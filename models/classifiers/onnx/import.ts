import { formatShape, resolveShape } from '../../../kernels/graph/shape.js';
import type { Tensor } from '../../../kernels/graph/tensor.js';
import { getErrorMessage, inputError } from '../../../shared/errors.js';
import { compareNames, mapValues } from '../../../shared/objects.js';
import { countElements, type Tensors } from '../../../shared/tensor/tensor.js';
import type { Layer, Pass } from '../../nn/layer.js';
import { MAX_TENSOR_ELEMENTS, networkToLayer, type TracedNetwork, traceNetwork } from '../traced-network.js';
import { rewriteChannelDropout } from './channel-dropout.js';
import { foldConstant, makeConstant } from './constant-folding.js';
import { decodeOnnx, type ExternalData, type OnnxFile, type OnnxNode } from './decode.js';
import { recoverDynamo } from './dynamo.js';
import { mixesExamples } from './fixed-batch.js';
import { convPoolOperators } from './ops/conv-pool.js';
import { elementwiseOperators } from './ops/elementwise.js';
import { layerOperators } from './ops/layers.js';
import { type ImportScope, type Operator, OperatorCall } from './ops/operator-call.js';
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

export const operators: ReadonlyMap<string, Operator> = new Map(
  Object.entries({ ...elementwiseOperators, ...shapeOperators, ...layerOperators, ...convPoolOperators }),
);

const MIN_OPSET = 11;

/** Reads a model that `torch.onnx.export` wrote. */
export function importOnnx(bytes: Uint8Array, external: ExternalData = new Map()): ImportedModel {
  const file = pruneUnusedNodes(rewriteChannelDropout(decodeOnnx(bytes, external)));
  checkOperators(file);
  const exampleShape = getExampleShape(file);
  const fromDynamo = file.signature !== '' || file.nodes.some(({ name }) => name.startsWith('node_'));
  const recovered = fromDynamo ? recoverDynamo(file) : recoverTorchScript(file);
  const weights = buildStateDict(recovered);
  const layer: Layer = {
    tensors: mapValues(weights, ({ dtype, shape, role = 'frozen' }) => ({ dtype, shape, role, initial: () => 0 })),
    forward: (x, pass) => traceGraph(file, recovered, x, pass),
  };
  const network = traceNetwork(layer, exampleShape);
  // Clients validate the network this way, so an invalid one fails here, before the run starts.
  networkToLayer(network);
  return { network, weights, notes: [...recovered.notes, ...dropoutNotes(file)] };
}

/** Without optimisation, an export keeps what nothing reads, such as the indices of a maximum. */
function pruneUnusedNodes(file: OnnxFile): OnnxFile {
  const needed = new Set(file.outputs);
  const isNeeded = ({ outputs }: OnnxNode) => outputs.some((name) => name !== '' && needed.has(name));
  for (const node of file.nodes.toReversed()) if (isNeeded(node)) for (const name of node.inputs) needed.add(name);
  return { ...file, nodes: file.nodes.filter(isNeeded) };
}

function checkOperators({ nodes, opset }: OnnxFile): void {
  const unsupported = [...new Set(nodes.map(({ type }) => type))]
    .filter((type) => !operators.has(type))
    .sort(compareNames);
  if (unsupported.length > 0)
    throw inputError(
      `The model uses operators that Covey cannot train: ${unsupported.join(', ')}. Replace the layers that give them. docs/own-models.md lists the supported ones.`,
    );
  if (opset < MIN_OPSET) throw reexportError(`The file has opset ${opset}, and Covey reads ${MIN_OPSET} and later.`);
}

/** The shape of one example. */
function getExampleShape({ inputs, outputs }: OnnxFile): number[] {
  for (const [what, names] of [
    ['input', inputs.map(({ name }) => name)],
    ['output', outputs],
  ] as const) {
    if (names.length !== 1)
      throw inputError(
        `The model has ${names.length} ${what}s${names.length > 0 ? ` (${quoteNames(names)})` : ''}, and Covey needs one. Wrap it in a module whose forward takes one tensor and returns one.`,
      );
  }
  const [{ name, shape }] = inputs;
  const exampleShape = shape.slice(1).map((length) => length ?? 0);
  const batch = shape[0] ?? 1;
  if (
    shape.length === 0 ||
    [batch, ...exampleShape].some((length) => !(length >= 1)) ||
    countElements(exampleShape) > MAX_TENSOR_ELEMENTS
  )
    throw reexportError(
      `The input "${name}" has the shape [${shape.map((length) => length ?? 'dynamic').join(', ')}]. The batch must come first, and the other axes must be fixed, with at most ${MAX_TENSOR_ELEMENTS} values in all.`,
    );
  return exampleShape;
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

function traceGraph(file: OnnxFile, { nodes, initializers, roles }: RecoveredGraph, x: Tensor, pass: Pass): Tensor {
  const [input] = file.inputs;
  const scope: ImportScope = {
    pass,
    opset: file.opset,
    batch: input.shape[0],
    updates: new Map(),
    sequences: new Map(),
  };
  const values = new Map([[input.name, x.cast(input.dtype)]]);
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
    for (const [i, value] of traceNode(node, read, scope).entries()) values.set(node.outputs[i], value);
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
    const problem = `The ${node.type} node "${node.name}" cannot be imported: ${getErrorMessage(error).replace(/\.$/, '')}.`;
    if (!/batch/.test(getErrorMessage(error))) throw inputError(problem);
    throw reexportError(
      `${problem} The batch size may be fixed in the file, or the module may cut the batch apart, which Covey cannot.`,
    );
  }
}
