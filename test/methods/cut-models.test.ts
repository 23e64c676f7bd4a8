import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { decodeClassifier, readEncoderManifest } from '../../domains/classification/model-file.js';
import { mergeEncoder } from '../../domains/classification/node/encoder-export.js';
import { encodeModelFile, MODEL_FILE } from '../../domains/model-file.js';
import { buildModelFiles } from '../../jobs/build-model-files.js';
import { loadOnnx } from '../../models/classifiers/onnx/node/load.js';
import { buildClassifier } from '../../models/classifiers/zoo.js';
import { mapRows } from '../../models/training/map-batches.js';
import { decodeSafetensors } from '../../shared/tensor/safetensors.js';
import { collectTensors } from '../../shared/tensor/tree-codec.js';
import { importedCnn, onnxFixture, runCutMethod, saveResNet, saveVit } from '../support/cut-models.js';
import { engineOf } from '../support/engines.js';
import { expectClose, randomTensor } from '../support/tensors.js';

const resnet = saveResNet();
const vit = saveVit();

/** The names of the tensors in one field of the clients' replies. */
const listSent = ({ traffic }, field) =>
  [...new Set(traffic.flatMap(({ up }) => Object.keys(collectTensors(up)).filter((path) => path.includes(field))))].map(
    (path) => path.slice(path.indexOf(field) + field.length + 1),
  );

async function importCut(name, cut) {
  const { network, weights } = await loadOnnx(onnxFixture(name), { cut });
  const schema = { kind: 'image', shape: network.input, classes: ['a', 'b', 'c'] };
  return { weights, model: buildClassifier({ name: 'onnx', network }, schema) };
}

describe('an imported model', () => {
  test.each([
    ['cnn', '3', 64],
    ['cnn', '8', 32],
  ])("%s cut after %s has %i features, and its halves give PyTorch's outputs", async (name, cut, width) => {
    const { model, weights } = await importCut(name, cut);
    const { extractor, head } = model.halves;
    const { tensors } = decodeSafetensors(readFileSync(onnxFixture(name).replace(/onnx$/, 'safetensors')));
    const { features, y } = await (await engineOf('cpu')).scope((compute) =>
      mapRows(compute, weights, { x: tensors.x }, ({ x }, pass) => {
        const features = extractor.forward(x, pass);
        return { features, y: head.forward(features, pass) };
      }),
    );
    expect(features.shape[1]).toBe(width);
    expectClose({ y }, { y: tensors['eval/outputs'] }, 1e-5);
  });

  test('a cut that a residual connection goes round tells the tensors apart, and no more', async () => {
    const { model } = await importCut('bert', 'bert.encoder.layer.0.intermediate');
    expect(model.halves.whyInseparable).toMatch('goes round that layer');
    expect(model.halves.extractor.tensors).toHaveProperty(['bert.encoder.layer.0.intermediate.dense.weight']);
    expect(model.halves.head.tensors).toHaveProperty(['bert.encoder.layer.0.output.dense.weight']);
  });

  test.each([
    ['fedper', ['0.weight', '1.bias', '1.num_batches_tracked', '1.running_mean', '1.running_var', '1.weight']],
    [
      'lg-fedavg',
      [
        '4.weight',
        '5.bias',
        '5.num_batches_tracked',
        '5.running_mean',
        '5.running_var',
        '5.weight',
        '9.bias',
        '9.weight',
      ],
    ],
  ])('%s sends its half alone', async (method, half) => {
    expect(listSent(await runCutMethod(method, importedCnn('3')), 'delta').sort()).toEqual(half);
  });

  test("FedCG starts from the file's weights", async () => {
    const { weights } = await loadOnnx(onnxFixture('cnn'));
    const train = { batchSize: 6, optimizer: { name: 'sgd', lr: 1e-9 } };
    const { kept } = await runCutMethod('fedcg', importedCnn('8'), { rounds: 1, train });
    for (const name of ['0.weight', '9.weight']) expectClose({ w: kept[0].weights[name] }, { w: weights[name] }, 1e-6);
  });

  test('FedPDM learns, beside a built-in extractor, and sends only the classifier', async () => {
    const train = { epochs: 6, batchSize: 6, optimizer: { name: 'sgd', lr: 0.1 } };
    const groupModel = { name: 'mlp', hidden: [32] };
    const run = await runCutMethod('fedpdm', importedCnn('8'), { groupModel, train });
    expect(run.metrics.accuracyMean ?? run.metrics.accuracy).toBe(1);
    expect(listSent(run, 'classifier').sort()).toEqual(['9.bias', '9.weight']);
  });
});

describe('a pretrained encoder', () => {
  test('FedPer sends the layers up to the cut', async () => {
    const run = await runCutMethod('fedper', resnet.model({ finetune: 'all', cut: 'resnet.encoder.stages.0' }));
    const expected = Object.keys(resnet.weights).filter((name) => !name.includes('stages.1'));
    expect(listSent(run, 'delta').sort()).toEqual(expected.sort());
  });

  test('LG-FedAvg sends the head, and each client trains its own adapter', async () => {
    const run = await runCutMethod('lg-fedavg', vit.model({ lora: { rank: 2 } }));
    expect(listSent(run, 'delta').sort()).toEqual(['classifier.bias', 'classifier.weight']);
    const [a, b] = run.kept.map((weights) => weights['vit.encoder.layer.0.attention.attention.value.lora_B.weight']);
    expect(a.data).not.toEqual(b.data);
  });

  test('local training takes different backbones, and each client ends as it would in a job of its model', async () => {
    const mixed = await runCutMethod('local', resnet.model(), { groupModel: vit.model() });
    const alone = await runCutMethod('local', vit.model());
    expect(mixed.kept[1].weights).toEqual(alone.kept[1].weights);
    const { [MODEL_FILE]: bytes } = buildModelFiles(mixed.kept[1], mixed.instance, 'b');
    expect(readEncoderManifest(bytes, 'a file').configs.config.model_type).toBe('vit');
  });

  test('FedPDM takes different backbones, and a saved personal model opens again', async () => {
    const run = await runCutMethod('fedpdm', resnet.model(), { groupModel: vit.model({ finetune: 'all' }) });
    const [frozen, trained] = run.kept;
    expect(listSent(run, 'classifier').sort()).toEqual(['classifier.1.bias', 'classifier.1.weight']);
    expect(Object.keys(frozen.weights).filter((name) => name.startsWith('resnet.'))).toEqual([]);
    expect(trained.weights['projection.weight'].shape).toEqual([8, 12]);
    const name = 'vit.embeddings.patch_embeddings.projection.weight';
    expect(trained.weights[name].data).not.toEqual(vit.weights[name].data);
    expectClose({ w: trained.weights[name] }, { w: vit.weights[name] }, 0.02);

    const { model } = run.instance;
    const bytes = encodeModelFile(frozen, run.instance);
    expect(readEncoderManifest(bytes, 'a file')).toEqual(model.encoder.checkpoint.manifest);
    const opened = decodeClassifier(bytes, 'a file', model.encoder.checkpoint);
    expect(Object.keys(opened.model.tensors).sort()).toEqual(Object.keys(frozen.weights).sort());

    const x = randomTensor([2, 1, 8, 8], 'images');
    const predict = async ({ model, weights }) =>
      (await engineOf('cpu')).scope((compute) =>
        mapRows(compute, weights, { x }, ({ x }, pass) => ({ y: model.forward(x, pass) })),
      );
    expectClose(await predict(await mergeEncoder(opened)), await predict(opened), 1e-6);
  });
});

test.each([
  [
    'fedper',
    importedCnn(),
    'name the last layer of the extractor. Any module will do, and these have weights: 0, 1, 4, 5, 9.',
  ],
  ['fedper', importedCnn('features'), 'no layer "features" to cut after. Its layers are 0, 1, 2, 3, 4, 5, 6, 7, 8, 9.'],
  ['fedper', importedCnn('9'), 'nothing comes after "9"'],
  ['fedper', resnet.model(), '"fedper" would share nothing'],
  ['fedper', resnet.model({ cut: 'resnet.poler' }), 'Did you mean "resnet.pooler"? Its layers are resnet.embedder, '],
  ['fedcg', resnet.model({ cut: 'resnet.embedder' }), 'some layers after it are frozen. Cut after "resnet.pooler"'],
])('%s says what is wrong with a cut (%#)', async (method, model, message) => {
  await expect(runCutMethod(method, model)).rejects.toThrow(message);
});
