import { type CoveyError, inputError } from '../../../shared/errors.js';
import {
  allFinite,
  type HostTensor,
  int32,
  type Role,
  type Tensors,
  withData,
  zeros,
} from '../../../shared/tensor/tensor.js';
import type { OnnxNode } from './decode.js';

const ADVISED_EXPORT =
  'torch.onnx.export(model.train(), (example,), "net.onnx", dynamo=True, optimize=False, dynamic_shapes=({0: "batch"},))';

/** An error about information that the exporter left out of the file, with the export call that keeps it. */
export const reexportError = (problem: string): CoveyError =>
  inputError(`${problem} Export it again, with two or more rows in the example:\n  ${ADVISED_EXPORT}`);

/** A graph whose initializers carry the names and layouts of the module's state dict. */
export interface RecoveredGraph {
  readonly nodes: readonly OnnxNode[];
  readonly initializers: ReadonlyMap<string, HostTensor>;
  /** The role of each initializer that is in the state dict. The rest are constants. */
  readonly roles: ReadonlyMap<string, Role>;
  /** The running statistics that the module was updating when it was exported. */
  readonly updatedStatistics: ReadonlySet<string>;
  readonly notes: readonly string[];
}

export function quoteNames(names: readonly string[]): string {
  const shown = names
    .slice(0, 4)
    .map((name) => `"${name}"`)
    .join(', ');
  return names.length > 4 ? `${shown} and ${names.length - 4} more` : shown;
}

export const findRunningStatistics = (nodes: readonly OnnxNode[]): Set<string> =>
  new Set(nodes.flatMap(({ type, inputs }) => (type === 'BatchNormalization' ? inputs.slice(3, 5) : [])));

/** No exporter writes BatchNorm's counter, but it always stands beside the running mean. */
export const batchCounterName = (mean: string): string | undefined =>
  /(^|\.)running_mean$/.test(mean) ? mean.replace(/running_mean$/, 'num_batches_tracked') : undefined;

export function transposeMatrix(matrix: HostTensor): HostTensor {
  const [rows, columns] = matrix.shape;
  const result = zeros({ ...matrix, shape: [columns, rows] });
  for (let i = 0; i < matrix.data.length; i++)
    result.data[(i % columns) * rows + Math.floor(i / columns)] = matrix.data[i];
  return result;
}

/** `node`, reading the transpose of the matrix `name` as its second input. */
export function insertTranspose(node: OnnxNode, name: string): OnnxNode[] {
  const output = `${node.outputs[0]}/transposed`;
  return [
    { ...node, type: 'Transpose', inputs: [name], outputs: [output], attributes: new Map() },
    { ...node, inputs: node.inputs.with(1, output) },
  ];
}

export function buildStateDict({ initializers, roles }: RecoveredGraph): Tensors {
  const entries: [string, HostTensor][] = [];
  for (const [name, tensor] of initializers) {
    const role = roles.get(name);
    if (!role) continue;
    if (!allFinite(tensor) || tensor.data.length === 0)
      throw inputError(
        `"${name}" is empty, or has values that are not finite. If it is a mask, register it with persistent=False.`,
      );
    if (role !== 'frozen' && tensor.dtype !== 'float32')
      throw inputError(`"${name}" holds integers, so it cannot be trained. Make it a buffer.`);
    entries.push([name, withData({ ...tensor, role }, tensor.data)]);
    const counter = role === 'statistic' && batchCounterName(name);
    if (counter) entries.push([counter, { ...int32([0], []), role: 'counter' }]);
  }
  return Object.fromEntries(entries);
}
