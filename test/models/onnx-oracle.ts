import { readFileSync } from 'node:fs';
import { expect } from 'vitest';
import { gradients } from '../../kernels/graph/autodiff.js';
import { symbolic } from '../../kernels/graph/shape.js';
import { Pass, trainable, variablesOf } from '../../models/layer.js';
import { layerOf } from '../../models/traced.js';
import { mapValues, underPrefix, withPrefix } from '../../shared/records.js';
import { decodeSafetensors } from '../../shared/safetensors.js';
import { engineOf } from '../support/engines.js';
import { expectClose } from '../support/tensors.js';

const largest = (data) => data.reduce((most, value) => Math.max(most, Math.abs(value)), 0);

/** The largest difference, as a share of the largest expected value in any of the tensors. */
function relativeGap(actual, expected) {
  const shapesOf = (tensors) => mapValues(tensors, ({ shape }) => shape);
  expect(shapesOf(actual)).toEqual(shapesOf(expected));
  const gaps = mapValues(expected, ({ data }, name) =>
    largest(Float64Array.from(data).map((value, i) => value - actual[name].data[i])),
  );
  return largest(Object.values(gaps)) / (largest(Object.values(expected).map(({ data }) => largest(data))) || 1);
}

/** Compares an imported model with a file from test/fixtures/onnx/oracle.py. Returns the largest relative gaps. */
export async function expectLikePyTorch(backend, { network, weights }, file) {
  const { tensors } = decodeSafetensors(readFileSync(file));
  expectClose(weights, underPrefix('state/', tensors), 0);
  const layer = layerOf(JSON.parse(JSON.stringify(network)));
  const { x, weighting } = tensors;
  const types = mapValues({ x, weighting }, ({ dtype, shape }) => ({ dtype, shape: shape.with(0, symbolic('rows')) }));

  const gaps = {};
  await (await engineOf(backend)).scope(async (compute) => {
    const workspace = await compute.load(weights);
    for (const mode of ['eval', 'train']) {
      const step = workspace.step(types, (inputs, trace) => {
        const outputs = layer.forward(
          inputs.x,
          new Pass(trace, mode === 'train' ? trace.constant(0, 'int32') : undefined),
        );
        const slopes = gradients(outputs.mul(inputs.weighting).sum(), variablesOf(trace, trainable(layer.tensors)));
        return { outputs, ...withPrefix('gradient/', slopes) };
      });
      const [actual, expected] = [await step({ x, weighting }), underPrefix(`${mode}/`, tensors)];
      gaps[`${mode} outputs`] = relativeGap({ y: actual.outputs }, { y: expected.outputs });
      gaps[`${mode} gradients`] = relativeGap(underPrefix('gradient/', actual), underPrefix('gradient/', expected));
      expectClose(actual, expected, 1e-4);
    }
    const buffers = underPrefix('after/', tensors);
    const after = await workspace.read(Object.keys(buffers));
    expectClose(after, buffers, 1e-4);
    gaps.buffers = relativeGap(after, buffers);
  });
  for (const [what, gap] of Object.entries(gaps)) expect(gap, what).toBeLessThan(1e-4);
  return gaps;
}
