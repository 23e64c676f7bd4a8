import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { ensureOnnxPython } from '../../bench/python.js';
import { loadOnnx } from '../../models/classifiers/onnx/node/load.js';
import { packagePath } from '../../shared/node/files.js';
import { encodeSafetensors } from '../../shared/tensor/safetensors.js';
import { expectLikePyTorch, exported, preprocessing } from '../models/onnx-oracle.js';
import { fastBackends } from '../support/engines.js';
import { scratch } from '../support/files.js';

const python = ensureOnnxPython();
const folder = scratch();

const env = { ...process.env, ORT_DISABLE_TELEMETRY: '1', DO_NOT_TRACK: '1' };
const run = (...args) => execFileSync(python, args, { stdio: 'pipe', env });
const oracle = (...args) => run(packagePath('test', 'fixtures', 'onnx', 'oracle.py'), ...args);

const casesOf = (names, ways) => names.flatMap((name) => ways.map((way) => `${name}.${way}`));
const whole = ['advised', 'fixed', 'fixed-one', 'legacy', 'legacy-fixed'];
const plain = ['plain', 'plain-one', 'plain-dynamic', 'legacy-plain', 'legacy-plain-one'];

// An export through dynamo takes seconds, so CI has a sample. The committed fixtures cover more of its ways.
const accepted = process.env.CI
  ? [
      'resnet18.legacy',
      'cnn.fixed-one',
      'encoder.advised',
      'encoder.legacy',
      ...casesOf(['mlp', 'masked'], ['legacy-plain']),
      ...casesOf(['lstm', 'gru', 'rnn', 'unet'], ['legacy']),
      'mobilenet.advised',
    ]
  : [
      ...casesOf(['mlp', 'masked'], [...whole, ...plain]),
      ...casesOf(['cnn', 'encoder', 'windows'], whole),
      ...casesOf(['token', 'signal', 'assorted'], ['advised', 'fixed', 'fixed-one']),
      ...casesOf(['resnet18', 'lstm', 'gru', 'forecaster', 'unet', 'resampler'], ['advised', 'legacy']),
      ...casesOf(['mobilenet', 'bert', 'indexer', 'frozen'], ['advised', 'legacy']),
      ...['rnn.legacy', 'lstm.fixed', 'lstm.legacy-fixed', 'forecaster.fixed-one', 'unet.fixed', 'resampler.fixed'],
      ...['unet-classifier.advised', 'modern.opset-23', 'bert.opset-23'],
    ];
const refused = process.env.CI
  ? casesOf(['cnn', 'encoder', 'lstm'], ['legacy-plain'])
  : [
      ...casesOf(['cnn', 'encoder'], plain),
      ...casesOf(['lstm'], ['plain', 'legacy-plain']),
      ...casesOf(['bert', 'indexer'], ['fixed']),
    ];
const onGpu = process.env.CI
  ? ['cnn.fixed-one', 'unet.legacy']
  : accepted.filter((name) => /\.(advised|opset-23)$/.test(name));
const load = (name, settings) => loadOnnx(join(folder, `${name}.onnx`), settings);

beforeAll(() => {
  oracle('cases', folder, ...accepted, ...refused);
});

test.each(fastBackends.flatMap((backend) => (backend === 'cpu' ? accepted : onGpu).map((name) => [name, backend])))(
  "%s has PyTorch's outputs, gradients and statistics on %s",
  async (name, backend) => {
    const gaps = await expectLikePyTorch(backend, await load(name), join(folder, `${name}.safetensors`));
    console.log(
      `${name} on ${backend}: ${Object.entries(gaps)
        .map(([what, gap]) => `${what} ${gap.toExponential(0)}`)
        .join(', ')}`,
    );
  },
);

const withKernels = process.env.CI ? ['mobilenet.advised'] : ['mobilenet.advised', 'unet.advised'];

test.each(fastBackends.flatMap((backend) => withKernels.map((name) => [name, backend])))(
  '%s agrees with PyTorch in format 2 too, on %s',
  async (name, backend) => {
    await expectLikePyTorch(backend, await load(name, { format: 2 }), join(folder, `${name}.safetensors`));
  },
);

test.each(refused)('%s is refused, with the export call that works', (name) =>
  expect(load(name)).rejects.toThrow('optimize=False'),
);

const loadedBack = process.env.CI ? ['resnet18.legacy'] : ['resnet18.advised', 'masked.plain', 'masked.legacy-plain'];

test.each(loadedBack)('the weights of %s load back strictly', async (name) => {
  const { weights } = await load(name);
  const file = join(folder, 'model.safetensors');
  writeFileSync(file, encodeSafetensors(weights));
  expect(() => oracle('load', name.split('.')[0], file)).not.toThrow();
});

test("what Covey writes passes ONNX's full check", async () => {
  const models = [preprocessing(), exported(await load('resnet18.legacy'))];
  for (const name of ['cnn', 'encoder', 'masked', 'token', 'signal', 'windows', 'lstm', 'unet', 'bert'])
    models.push(exported(await loadOnnx(packagePath('test', 'fixtures', 'onnx', `${name}.onnx`), { format: 2 })));
  const files = models.map((_, i) => join(folder, `written-${i}.onnx`));
  for (const [i, file] of files.entries()) writeFileSync(file, models[i]);
  const check = 'import onnx, sys; [onnx.checker.check_model(file, full_check=True) for file in sys.argv[1:]]';
  expect(() => run('-c', check, ...files)).not.toThrow();
});
