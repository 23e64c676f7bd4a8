import { expect, test } from 'vitest';
import {
  countPhases,
  distanceBetween,
  REGISTRY_CASES,
  runCase,
  watchTrainingPrograms,
} from '../support/registry-cases.js';

const programs = await watchTrainingPrograms('cpu');

// test/gpu/ repeats these cases on WebGPU.
test.each(REGISTRY_CASES)('$method trains a $kind model in every phase on the CPU', async (registryCase) => {
  const afterOneRound = await runCase(registryCase, 'cpu', 1);
  programs.clear();
  const afterThreeRounds = await runCase(registryCase, 'cpu', 3);

  expect(programs.size).toBe(countPhases(registryCase.method));
  expect(distanceBetween(afterThreeRounds, afterOneRound)).toBeGreaterThan(0.01);
  expect(afterThreeRounds.loss).toSatisfy(Number.isFinite);
});
