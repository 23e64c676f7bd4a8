import fc from 'fast-check';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { QuorumBarrier } from '../../server/rounds/quorum.js';

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

const members = ['a', 'b', 'c', 'd'];

/** The rule of docs/protocol.md, worked out from the whole history each time. */
function byTheBook(history, quorum) {
  for (let length = 1; length <= history.length; length++) {
    const past = history.slice(0, length);
    const answers = members.map(
      (member) => past.find(([kind, client]) => kind !== 'deadline' && client === member)?.[0],
    );
    const accepted = members.filter((_, i) => answers[i] === 'accept');
    if (answers.filter((answer) => answer !== 'refuse').length < quorum) return 'failed';
    if (accepted.length >= quorum && (answers.every(Boolean) || past.some(([kind]) => kind === 'deadline')))
      return accepted;
  }
  return 'open';
}

test('every order of replies, repeats, refusals and the deadline follows the written rule', async () => {
  const event = fc.tuple(
    fc.constantFrom('accept', 'accept', 'accept', 'refuse', 'deadline'),
    fc.constantFrom(...members, 'stranger'),
  );
  const follows = async (history, quorum) => {
    const exchange = new QuorumBarrier({ members, quorum, deadlineMs: 1000, onOverdue() {} });
    let outcome = 'open';
    exchange.closed
      .catch(() => 'failed')
      .then((result) => {
        outcome = result;
      });
    for (const [kind, client] of history) {
      if (kind === 'deadline') vi.advanceTimersByTime(1000);
      else exchange[kind](client, 'a reason');
    }
    await vi.advanceTimersByTimeAsync(0);
    expect(outcome).toEqual(byTheBook(history, quorum));
    vi.clearAllTimers();
  };
  await fc.assert(
    fc.asyncProperty(fc.array(event, { maxLength: 14, size: 'max' }), fc.integer({ min: 1, max: 4 }), follows),
    { seed: 1, numRuns: 500 },
  );
});
