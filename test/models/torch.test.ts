import { describe } from 'vitest';
import { testAgainstPyTorch } from './torch-oracle.js';

// test/gpu/models.test.ts runs the same cases on WebGPU.
describe.each(['reference', 'cpu'])('on %s', (backend) => testAgainstPyTorch(backend));
