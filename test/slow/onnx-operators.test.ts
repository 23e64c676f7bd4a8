// The importer's operators against the test cases that come with the ONNX specification.

import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { ensureOnnxPython } from '../../bench/python.js';
import { OnnxModelBuilder } from '../../kernels/cpu/onnx-builder.js';
import { traceStep } from '../../kernels/graph/trace.js';
import { disableTelemetry } from '../../kernels/node/backends.js';
import { interpret } from '../../kernels/reference/interpret.js';
import { makeConstant } from '../../models/classifiers/onnx/constant-folding.js';
import { operators } from '../../models/classifiers/onnx/import.js';
import { OperatorCall } from '../../models/classifiers/onnx/ops/operator-call.js';
import { Pass } from '../../models/nn/layer.js';
import { packagePath } from '../../shared/node/files.js';
import { float32, int32 } from '../../shared/tensor/tensor.js';
import { expectClose, randomTensor } from '../support/tensors.js';

disableTelemetry();
const ort = await import('onnxruntime-node');

const modules = `argmax attention conv convtranspose cumsum depthtospace einsum gather gatherelements gathernd
  groupnormalization gru lstm mean pad pow resize rmsnormalization rnn sqrt sum`.split(/\s+/);

const script = packagePath('test', 'fixtures', 'onnx', 'spec_cases.py');
const cases = JSON.parse(execFileSync(ensureOnnxPython(), [script, ...modules], { maxBuffer: 2 ** 28 }).toString());

const isRefused = ({ attributes }) =>
  attributes.select_last_index === 1 || attributes.coordinate_transformation_mode === 'tf_crop_and_resize';

/** These take the output's length before it is rounded down. PyTorch does not, and Covey follows PyTorch. */
const differsFromPyTorch = ({ name }) => /^test_resize_downsample_scales_\w+_align_corners$/.test(name);

/** The outputs that the case has values for, by their positions. */
function evaluate({ type, opset, attributes, inputs, outputs }, format = 1) {
  const graph = traceStep({}, {}, (_, trace) => {
    const scope = { pass: new Pass(trace), opset, format, updates: new Map(), sequences: new Map() };
    const call = new OperatorCall({ type, outputs, attributes: new Map(Object.entries(attributes)) }, scope);
    const operands = inputs.map((input) =>
      input ? makeConstant(trace, input.data, input.shape, input.dtype) : undefined,
    );
    const results = [operators.get(type)(operands, call)].flat();
    return Object.fromEntries(outputs.flatMap((output, i) => (output ? [[i, results[i]]] : [])));
  });
  const values = interpret(graph, undefined, {});
  return Object.fromEntries(
    Object.entries(graph.outputs).map(([i, node]) => [i, { dtype: graph.nodes[node].dtype, ...values[node] }]),
  );
}

/** Covey's infinity is finite, so masked scores are replaced on both sides, by a value that leaves the tolerance as it is. */
const withoutInfinities = (tensors) =>
  Object.fromEntries(
    Object.entries(tensors).flatMap(([i, tensor]) =>
      tensor ? [[i, { ...tensor, data: Array.from(tensor.data, (value) => (value < -1e29 ? -1 : value)) }]] : [],
    ),
  );

test('every operator has cases', () => {
  const covered = new Set(cases.map(({ type }) => type.toLowerCase()));
  expect(modules.filter((module) => !covered.has(module))).toEqual([]);
});

test.each(cases.filter((each) => !isRefused(each) && !differsFromPyTorch(each)))('$name', (specCase) => {
  for (const format of specCase.type.startsWith('Conv') ? [1, 2] : [1])
    expectClose(withoutInfinities(evaluate(specCase, format)), withoutInfinities(specCase.outputs), 1e-5);
});

test.each(cases.filter(isRefused))('$name is refused', (specCase) => {
  expect(() => evaluate(specCase)).toThrow('is not supported');
});

// The specification's recurrent cases have equal weights and full sequences, which would hide a gate that is taken for another.
test.each([
  ['RNN', 1, {}],
  ['GRU', 3, { linear_before_reset: 0 }],
  ['GRU', 3, { linear_before_reset: 1, clip: 0.5 }],
  ['LSTM', 4, { clip: 0.5 }],
  ['LSTM', 4, { input_forget: 1 }],
])(
  '%s with %i gates and %o agrees with ONNX Runtime on sequences of different lengths',
  async (type, gates, options) => {
    const random = (name, ...shape) => randomTensor(shape, name);
    const inputs = [
      ...[random('x', 4, 3, 2), random('w', 2, gates * 5, 2), random('r', 2, gates * 5, 5), random('b', 2, gates * 10)],
      ...[int32([4, 1, 2]), random('h', 2, 3, 5)],
      ...(type === 'LSTM' ? [random('c', 2, 3, 5), random('p', 2, 15)] : []),
    ];
    const attributes = { hidden_size: 5, direction: 'bidirectional', ...options };
    const model = new OnnxModelBuilder();
    const names = inputs.map(({ dtype, shape, data }) => model.tensor(dtype, shape, data));
    model.output(
      'y',
      model.node(type, names, { ...attributes, ...(options.clip && { clip: { float: options.clip } }) }),
      'float32',
    );
    const { y } = await (await ort.InferenceSession.create(model.encode().bytes)).run({});
    expectClose(evaluate({ type, opset: 18, attributes, inputs, outputs: [y] }), { 0: float32(y.data, y.dims) }, 1e-5);
  },
);
