import { range, tokenizeFinalTurns, total } from '../index.js';
import type { ExtraLoss, Party } from './sample-selector.js';

/**
 * Adds one of a client's own records to the loss for each sample of a batch, since training on the pool alone would make
 * the model forget them. The server has no such records.
 */
export function createRehearsalLoss({ privateRecords, random }: Party, strength: number): ExtraLoss {
  const rehearsalRandom = random.fork('rehearsal');
  return async (batch, { model }) => {
    if (!privateRecords || strength === 0) return [];
    const records = range(batch.length).map(() => privateRecords[rehearsalRandom.below(privateRecords.length)]);
    const sequences = tokenizeFinalTurns(model, records);
    const weight = strength / total(sequences.map(({ answer }) => answer.length));
    return sequences.map((sequence) => [{ ...sequence, weight }]);
  };
}
