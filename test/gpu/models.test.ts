// Whole models on WebGPU. Their shaders take seconds to compile on a software driver, so `npm test` runs few of them.

import { describe, test } from 'vitest';
import { testAgainstPyTorch } from '../models/torch-oracle.js';
import { hasWebGpu } from '../support/engines.js';
import { expectLikeTransformers, fixture, pretrained, withLoaded } from '../support/language.js';

describe.runIf(hasWebGpu)('on webgpu', () => {
  testAgainstPyTorch('webgpu');

  test('gpt2 with an adapter has the logits, gradients and greedy text of PEFT', async () => {
    const folder = fixture('gpt2-lora');
    await withLoaded('webgpu', await pretrained(folder), (loaded) => expectLikeTransformers(loaded, folder));
  });
});
