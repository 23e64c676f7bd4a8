// The importer's operators against the test cases that come with the ONNX specification.

import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { ensureOnnxPython } from '../../bench/python.js';
import { traceStep } from '../../kernels/graph/trace.js';
import { interpret } from '../../kernels/reference/interpret.js';
import { makeConstant } from '../../models/classifiers/onnx/constant-folding.js';
import { operators } from '../../models/classifiers/onnx/import.js';
import { OperatorCall } from '../../models/classifiers/onnx/ops/operator-call.js';
import { Pass } from '../../models/nn/layer.js';
import { packagePath } from '../../shared/node/files.js';
import { expectClose } from '../support/tensors.js';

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
