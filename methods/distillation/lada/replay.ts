import { tokenizeFinalTurns } from '../../../domains/language/tokenization.js';
import { range, total } from '../../../shared/math.js';
import type { Party, WeightedSequence } from '../sample-selector.js';

/**
 * Step 8: draws a client's own records to stand beside a batch, or the pool would make it forget them. The server has
 * none.
 */
export function replay(
  { loaded, privateRecords, random }: Party,
  strength: number,
): (count: number) => WeightedSequence[] {
  const replayRandom = random.fork('rehearsal');
  return (count) => {
    if (!privateRecords || strength === 0) return [];
    const sequences = tokenizeFinalTurns(
      loaded.model,
      range(count).map(() => privateRecords[replayRandom.below(privateRecords.length)]),
    );
    const weight = strength / total(sequences.map(({ answer }) => answer.length));
    return sequences.map((sequence) => ({ ...sequence, weight }));
  };
}
