import fc from 'fast-check';
import { expect, test } from 'vitest';
import { QuorumBarrier } from '../../server/rounds/quorum-barrier.js';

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

test('every order of replies, repeats, refusals and the deadline follows the written rule', () => {
  const event = fc.tuple(
    fc.constantFrom('accept', 'accept', 'accept', 'refuse', 'deadline'),
    fc.constantFrom(...members, 'stranger'),
  );
  const follows = (history, quorum) => {
    const barrier = new QuorumBarrier({ members, quorum });
    for (const [kind, client] of history) {
      if (kind === 'deadline') barrier.passDeadline();
      else barrier[kind]([client], 'a reason');
    }
    const { status, accepted } = barrier.state;
    expect(status === 'closed' ? accepted : status).toEqual(byTheBook(history, quorum));
  };
  const histories = fc.array(event, { maxLength: 14, size: 'max' });
  fc.assert(fc.property(histories, fc.integer({ min: 1, max: 4 }), follows), { seed: 1, numRuns: 500 });
});

test('past the deadline, clients that are accepted together all count', () => {
  const barrier = new QuorumBarrier({ members, quorum: 1 });
  barrier.passDeadline();
  barrier.accept(['c', 'a']);
  expect(barrier.state).toEqual({ status: 'closed', accepted: ['a', 'c'] });
});

test('a task with no members, as after an empty secret draw, is closed from the start', () => {
  expect(new QuorumBarrier({ members: [], quorum: 0 }).state).toEqual({ status: 'closed', accepted: [] });
});
