import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { ensureTorchPython, quietEnvironment } from '../../bench/python.js';
import { packagePath } from '../../shared/node/files.js';
import { simulated } from '../support/cli.js';
import { scratch } from '../support/files.js';
import { testDpoLikeTrl, testTokensLikeTransformers } from '../support/fine-tuning.js';

const expected = scratch();
execFileSync(
  ensureTorchPython(['transformers', 'peft', 'trl']),
  [packagePath('test', 'fixtures', 'fine_tuning_oracle.py'), expected],
  { stdio: 'pipe', env: quietEnvironment() },
);

testDpoLikeTrl(expected);
testTokensLikeTransformers(expected);

test('the DPO example learns to prefer the helpful replies', async () => {
  const { done } = await simulated(scratch(), packagePath('examples', 'dpo.yaml'), '--out', '.');
  expect(done.metrics.rewardAccuracy).toBeGreaterThan(0.9);
  expect(done.metrics.loss).toBeLessThan(0.6);
});
