import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { OnnxModelBuilder } from '../../kernels/cpu/onnx-builder.js';
import { disableTelemetry } from '../../kernels/node/backends.js';
import { loadOnnx } from '../../models/classifiers/onnx/node/load.js';
import { ProtoMessage } from '../../models/classifiers/onnx/proto-message.js';
import { packagePath } from '../../shared/node/files.js';
import { decodeSafetensors } from '../../shared/tensor/safetensors.js';
import { float32 } from '../../shared/tensor/tensor.js';
import { expectClose } from '../support/tensors.js';
import { exported, preprocessing } from './onnx-oracle.js';

disableTelemetry();
const ort = await import('onnxruntime-node');

const fixture = (name) => packagePath('test', 'fixtures', 'onnx', name);
const domainsOf = (bytes) => new ProtoMessage(bytes).messages(8).map((opset) => opset.string(1));

test.each([
  ...['cnn', 'masked', 'signal', 'windows', 'forecaster', 'resampler', 'indexer'].map((name) => [name, 1]),
  ...['windows', 'unet'].map((name) => [name, 2]),
])("%s in format %i, written out again, gives PyTorch's outputs", async (name, format) => {
  const bytes = exported(await loadOnnx(fixture(`${name}.onnx`), { format }));
  const { x, 'eval/outputs': expected } = decodeSafetensors(readFileSync(fixture(`${name}.safetensors`))).tensors;
  const session = await ort.InferenceSession.create(bytes);
  const { y } = await session.run({ x: new ort.Tensor('float32', x.data, x.shape) });
  expectClose({ y: float32(y.data, y.dims) }, { y: expected }, 1e-5);
  expect(session.inputNames).toEqual(['x']);
  expect(domainsOf(bytes)).toEqual(['']);
});

test('windows are the standard operators, and weights keep their names', async () => {
  const graph = new ProtoMessage(exported(await loadOnnx(fixture('cnn.onnx')))).message(7);
  expect(graph.messages(1).map((node) => node.string(4))).toEqual(
    expect.arrayContaining(['Conv', 'MaxPool', 'AveragePool']),
  );
  expect(graph.messages(5).map((tensor) => tensor.string(8))).toEqual(
    expect.arrayContaining(['0.weight', '1.running_var']),
  );
});

test('a model can take and give strings, and carries its name and metadata', async () => {
  const bytes = preprocessing();
  const session = await ort.InferenceSession.create(bytes);
  const { size } = await session.run({ animal: new ort.Tensor('string', ['élan', 'ant', 'new'], [3]) });
  expect(size.data).toEqual(['large', 'small', 'none']);
  expect(domainsOf(bytes)).toEqual(['', 'ai.onnx.ml']);
  expect(new ProtoMessage(bytes).entries(14)).toEqual(new Map([['kind', 'table']]));
  expect(new ProtoMessage(bytes).message(7).string(2)).toBe('sizes');
});

test('a name cannot be given to two constants', () => {
  const model = new OnnxModelBuilder();
  model.tensor('float32', [1], [1], 'weight');
  expect(() => model.tensor('float32', [1], [2], 'weight')).toThrow('"weight" is taken');
});
