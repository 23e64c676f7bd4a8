import { defineVerifier } from '../../../datasets/verifiers/verifiers.js';

/** The share of the cipher's symbols that are right, less a tenth for each "!". */
export default defineVerifier({
  name: 'symbols',
  verify(response, { reference }) {
    const correctCount = [...reference].filter((symbol, i) => response[i] === symbol).length;
    return Math.max(0, correctCount / reference.length - (response.split('!').length - 1) / 10);
  },
});
