import { range, total } from '../../shared/records.js';
import { finalTurns } from '../common/texts.js';
import type { Side, Weighted } from '../distillation/allocator.js';

/**
 * Step 8: draws a client's own records to stand beside a batch, or the pool would make it forget them. The server has
 * none.
 */
export function rehearsal({ loaded, own, random }: Side, strength: number): (count: number) => Weighted[] {
  const draws = random.fork('rehearsal');
  return (count) => {
    if (!own || strength === 0) return [];
    const sequences = finalTurns(
      loaded.model,
      range(count).map(() => own[draws.below(own.length)]),
    );
    const weight = strength / total(sequences.map(({ answer }) => answer.length));
    return sequences.map((sequence) => ({ ...sequence, weight }));
  };
}
