import { expect, onTestFinished, test, vi } from 'vitest';
import { pickBy } from '../../shared/objects.js';
import { collectTensors } from '../../shared/tensor/tree-codec.js';
import { norm, subtract } from '../../shared/tensor/weights.js';
import { importedCnn, runCutMethod, saveResNet, saveVit } from '../support/cut-models.js';
import { backendOf, hasWebGpu } from '../support/engines.js';

const resnet = saveResNet();
const vit = saveVit();

test.runIf(hasWebGpu).each([
  ['fedper', 'an imported', importedCnn('3'), undefined],
  ['lg-fedavg', 'a pretrained', vit.model({ lora: { rank: 2 } }), undefined],
  ['fedcg', 'an imported', importedCnn('8'), undefined],
  ['fedpdm', 'a pretrained', resnet.model(), vit.model()],
])('%s makes the same update of %s model on WebGPU alone as on the CPU', async (method, _, model, groupModel) => {
  const train = async (backend, rounds) => {
    const { kept } = await runCutMethod(method, model, { backend, rounds, groupModel });
    return pickBy(collectTensors(kept), ({ dtype }) => dtype === 'float32');
  };
  const afterOneRound = await train('cpu', 1);
  const cpu = await train('cpu', 2);
  const disabled = vi.spyOn(await backendOf('cpu'), 'run').mockRejectedValue(new Error('the CPU back end is disabled'));
  onTestFinished(() => disabled.mockRestore());
  const gpu = await train('webgpu', 2);
  expect(norm(subtract(gpu, cpu)) / norm(subtract(cpu, afterOneRound))).toBeLessThan(2e-3);
});
