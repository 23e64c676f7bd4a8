import * as z from 'zod';
import type { SeededRandom } from '../../shared/random.js';
import { range } from '../../shared/records.js';
import { type Holdings, holdingsOf } from './holdings.js';
import type { Fact } from './records.js';

export const eventsSchema = z.strictObject({ name: z.literal('events'), days: z.int().min(2).max(1e4).default(80) });

/** What is done, and how it is answered on the next day. */
const EXCHANGES = [
  ['asks', 'answers'],
  ['invites', 'visits'],
  ['accuses', 'denies'],
  ['orders', 'supplies'],
];
const [STATES, NEIGHBOURS, PER_DAY] = [60, 4, 12];

/** States turn to their neighbours, who answer on the next day. */
export function generateEvents({ days }: z.output<typeof eventsSchema>, random: SeededRandom): Holdings {
  const nameOf = (state: number) => `state-${(state % STATES) + 1}`;
  const records = range(days * PER_DAY).flatMap((i): Fact[] => {
    const time = Math.floor(i / PER_DAY) + 1;
    const state = random.below(STATES);
    const [from, to] = [state, state + 1 + random.below(NEIGHBOURS)].map(nameOf);
    const [act, answer] = EXCHANGES[random.below(EXCHANGES.length)];
    const common = { kind: 'fact', where: `the events, day ${time}`, group: act } as const;
    return [
      { ...common, subject: from, relation: act, object: to, time },
      { ...common, subject: to, relation: answer, object: from, time: time + 1 },
    ];
  });
  const items = range(STATES).map((state) => ({ id: nameOf(state), title: '' }));
  return holdingsOf('the events', records, { items, relations: EXCHANGES.flat() });
}
