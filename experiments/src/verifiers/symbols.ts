import { defineVerifier } from '../../../datasets/verifiers/verifiers.js';

/** The fraction of the cipher's symbols that are correct, less 0.1 for each "!". */
export default defineVerifier({
  name: 'symbols',
  verify(response, { reference }) {
    const correctCount = [...reference].filter((symbol, i) => response[i] === symbol).length;
    return Math.max(0, correctCount / reference.length - (response.split('!').length - 1) / 10);
  },
});
