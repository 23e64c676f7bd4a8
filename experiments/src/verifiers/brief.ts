import { defineVerifier } from '../../../datasets/verifiers/verifiers.js';

/** `pattern` with a length penalty: each character of a right response costs a hundredth. */
export default defineVerifier({
  name: 'brief',
  verify: (response, { reference }) =>
    new RegExp(`^(?:${reference})$`).test(response) ? Math.max(0, 1 - response.length / 100) : 0,
});
