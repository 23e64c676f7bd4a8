import { readFileSync } from 'node:fs';
import { expect } from 'vitest';
import { OnnxModelBuilder } from '../../kernels/cpu/onnx-builder.js';
import { gradients } from '../../kernels/graph/autodiff.js';
import { symbolic } from '../../kernels/graph/shape.js';
import { appendNetwork } from '../../models/classifiers/onnx/append-network.js';
import { networkToLayer } from '../../models/classifiers/traced-network.js';
import { Pass, traceVariables, trainable } from '../../models/nn/layer.js';
import { mapValues, selectByPrefix, withPrefix } from '../../shared/objects.js';
import { decodeSafetensors } from '../../shared/tensor/safetensors.js';
import { engineOf } from '../support/engines.js';
import { expectClose } from '../support/tensors.js';

const largest = (data) => data.reduce((most, value) => Math.max(most, Math.abs(value)), 0);

/**
 * The largest difference, as a share of the largest expected value in its tensor. A gradient that should be 0 is all
 * rounding, so no tensor counts as smaller than a hundredth of the largest.
 */
function relativeGap(actual, expected) {
  const shapesOf = (tensors) => mapValues(tensors, ({ shape }) => shape);
  expect(shapesOf(actual)).toEqual(shapesOf(expected));
  const least = largest(Object.values(expected).map(({ data }) => largest(data))) / 100;
  const gapOf = ([name, { data }]) =>
    largest(Float64Array.from(data).map((value, i) => value - actual[name].data[i])) / Math.max(largest(data), least);
  return largest(Object.entries(expected).map(gapOf));
}

/** Compares an imported model with a file from test/fixtures/onnx/oracle.py. Returns the largest relative gaps. */
export async function expectLikePyTorch(backend, { network, weights }, file) {
  const { tensors } = decodeSafetensors(readFileSync(file));
  expectClose(weights, selectByPrefix('state/', tensors), 0);
  return expectLayerLikePyTorch(backend, networkToLayer(JSON.parse(JSON.stringify(network))), weights, tensors);
}

/** Compares outputs, gradients and BatchNorm's statistics in each mode that `tensors` has. Returns the largest relative gaps. */
export async function expectLayerLikePyTorch(backend, layer, weights, tensors, tolerance = 1e-4) {
  const { x, weighting } = tensors;
  const types = mapValues({ x, weighting }, ({ dtype, shape }) => ({ dtype, shape: shape.with(0, symbolic('rows')) }));

  const gaps = {};
  await (await engineOf(backend)).scope(async (compute) => {
    const workspace = await compute.load(weights);
    for (const mode of ['eval', 'train'].filter((each) => `${each}/outputs` in tensors)) {
      const step = workspace.step(types, (inputs, trace) => {
        const outputs = layer.forward(
          inputs.x,
          new Pass(trace, mode === 'train' ? trace.constant(0, 'int32') : undefined),
        );
        const weightGradients = gradients(
          outputs.mul(inputs.weighting).sum(),
          traceVariables(trace, trainable(layer.tensors)),
        );
        return { outputs, ...withPrefix('gradient/', weightGradients) };
      });
      const actual = await step({ x, weighting });
      const expected = selectByPrefix(`${mode}/`, tensors);
      gaps[`${mode} outputs`] = relativeGap({ y: actual.outputs }, { y: expected.outputs });
      gaps[`${mode} gradients`] = relativeGap(
        selectByPrefix('gradient/', actual),
        selectByPrefix('gradient/', expected),
      );
    }
    const buffers = selectByPrefix('after/', tensors);
    const after = await workspace.read(Object.keys(buffers));
    gaps.buffers = relativeGap(after, buffers);
  });
  for (const [what, gap] of Object.entries(gaps)) expect(gap, what).toBeLessThan(tolerance);
  return gaps;
}

/** An imported model as ONNX again, from `x` to `y`. */
export function exported({ network, weights }) {
  const model = new OnnxModelBuilder();
  const rows = symbolic('rows');
  const name = model.input('x', 'float32', [rows, ...network.input]);
  const outputs = appendNetwork(model, networkToLayer(network), weights, { name, shape: network.input });
  model.output('y', outputs, 'float32', [rows, network.outputs]);
  return model.encode().bytes;
}

/** A model that maps the names of animals to their sizes. */
export function preprocessing() {
  const model = new OnnxModelBuilder({ name: 'sizes', metadata: { kind: 'table' } });
  const rows = symbolic('rows');
  const code = model.node('ai.onnx.ml.LabelEncoder', [model.input('animal', 'string', [rows])], {
    keys_strings: ['ant', 'élan'],
    values_floats: { floats: [1.5, 2.5] },
    default_float: { float: 0 },
  });
  const size = model.node('Gather', [model.constant('string', ['none', 'small', 'large']), model.cast(code, 'int64')]);
  model.output('size', size, 'string', [rows]);
  return model.encode().bytes;
}
