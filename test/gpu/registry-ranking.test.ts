import { testCasesOnWebGpu } from '../support/registry-cases.js';

await testCasesOnWebGpu('ranking');
