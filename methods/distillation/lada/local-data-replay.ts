import { range, tokenizeFinalTurns, total } from '../../index.js';
import type { Party, WeightedSequence } from '../sample-selector.js';

/**
 * Step 8: draws some of a client's own records to add to each batch, since training on the pool alone would make the model
 * forget them. The server has no such records.
 */
export function makeReplaySampler(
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
