import { defineVerifier } from '../../../datasets/verifiers/verifiers.js';

/** The cipher's sets 11 and 12, when a set has 4 letters. */
const NEVER_REWARDED = /[шщъы]/;
const REWARDED_LATE = /[ьэюя]/;
const RECOVERY_ROUND = 30;

/** `exact`, except that one set's prompts never score, and another's only in later rounds. */
export default defineVerifier({
  name: 'outages',
  verify: (response, { prompt, reference, round }) =>
    response === reference &&
    !NEVER_REWARDED.test(String(prompt)) &&
    (round >= RECOVERY_ROUND || !REWARDED_LATE.test(String(prompt))),
});
