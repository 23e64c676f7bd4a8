import { defineVerifier } from '../../../datasets/verifiers.js';

/** The cipher's sets 11 and 12, when a set has 4 letters. */
const [BROKEN, LATE] = [/[шщъы]/, /[ьэюя]/];
const MENDED_IN_ROUND = 30;

/** `exact`, except that one set's prompts never score, and another's only in later rounds. */
export default defineVerifier({
  name: 'outages',
  verify: (response, { prompt, reference, round }) =>
    response === reference && !BROKEN.test(String(prompt)) && (round >= MENDED_IN_ROUND || !LATE.test(String(prompt))),
});
