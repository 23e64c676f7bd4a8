import { testCasesUnderTunings } from '../support/tuning-cases.js';

await testCasesUnderTunings('classifier');
