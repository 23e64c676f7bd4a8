import { readFileSync } from 'node:fs';
import { test } from 'vitest';
import { crossEntropy } from '../../kernels/graph/functions.js';
import { buildClassifier } from '../../models/classifiers/zoo.js';
import { Pass, sequential } from '../../models/nn/layer.js';
import { embedding, flatten, linear } from '../../models/nn/layers.js';
import { createOptimizer } from '../../models/training/optimizers.js';
import { selectByPrefix } from '../../shared/objects.js';
import { decodeSafetensors } from '../../shared/tensor/safetensors.js';
import { engineOf } from '../support/engines.js';
import { expectClose } from '../support/tensors.js';

const { tensors } = decodeSafetensors(readFileSync(new URL('../fixtures/torch.safetensors', import.meta.url)));

const zoo = (options, shape) =>
  buildClassifier(options, { kind: shape.length === 3 ? 'image' : 'table', shape, classes: ['a', 'b', 'c'] });
const mlp = zoo({ name: 'mlp', hidden: [6, 5] }, [4]);
const momentum = { name: 'sgd', lr: 0.1, momentum: 0.9 };

const cases = {
  sgd: [mlp, { name: 'sgd', lr: 0.1, momentum: 0 }],
  clipped: [mlp, { name: 'sgd', lr: 0.5, momentum: 0.9, weightDecay: 0.1 }, 0.05],
  adam: [mlp, { name: 'adam', lr: 0.01, weightDecay: 0.1 }],
  adamw: [mlp, { name: 'adamw', lr: 0.01, betas: [0.8, 0.9], weightDecay: 0.5 }],
  batchNorm: [zoo({ name: 'mlp', hidden: [6], batchNorm: true }, [4]), momentum],
  embedding: [sequential({ words: embedding(6, 4), flatten, fc: linear(12, 3) }), momentum],
  cnn: [zoo({ name: 'cnn', channels: [3, 4], dropout: 0 }, [2, 9, 6]), momentum],
  lenet: [zoo({ name: 'lenet' }, [1, 16, 16]), momentum],
};

/** Declares a test for each case, which compares training on this back end with test/fixtures/torch.safetensors. */
export function testAgainstPyTorch(backend) {
  test.each(Object.entries(cases))(
    "%s: three steps end at PyTorch's weights and logits",
    async (name, [model, settings, clipNorm]) => {
      const { x, y, logits } = selectByPrefix(`${name}/`, tensors);
      await (await engineOf(backend)).scope(async (compute) => {
        const optimizer = createOptimizer(settings, model.tensors, clipNorm);
        const workspace = await compute.load({ ...selectByPrefix(`${name}/before/`, tensors), ...optimizer.state });
        const train = workspace.step({ x, y }, (inputs, trace) => {
          const pass = new Pass(trace, trace.constant(0, 'int32'));
          optimizer.minimize(crossEntropy(model.forward(inputs.x, pass), inputs.y).mean());
        });
        for (let step = 0; step < 3; step++) await train({ x, y });
        expectClose(await workspace.read(Object.keys(model.tensors)), selectByPrefix(`${name}/after/`, tensors), 1e-5);

        const predict = workspace.step({ x }, (inputs, trace) => ({
          logits: model.forward(inputs.x, new Pass(trace)),
        }));
        expectClose(await predict({ x }), { logits }, 1e-5);
      });
    },
  );
}
