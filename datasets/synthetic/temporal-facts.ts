import * as z from 'zod';
import { range } from '../../shared/math.js';
import type { SeededRandom } from '../../shared/random/seeded.js';
import { createRankingDataset, type RankingDataset } from '../ranking/dataset.js';
import type { Fact } from '../ranking/records.js';

export const temporalFactsSchema = z.strictObject({
  name: z.literal('events'),
  days: z.int().min(2).max(1e4).default(80),
});

/** What is done, and how it is answered on the next day. */
const ACTION_RESPONSE_PAIRS = [
  ['asks', 'answers'],
  ['invites', 'visits'],
  ['accuses', 'denies'],
  ['orders', 'supplies'],
];
const STATE_COUNT = 60;
const NEIGHBOURS = 4;
const EVENTS_PER_DAY = 12;

/** A temporal knowledge graph in which states act on their neighbours, who respond on the next day. */
export function generateTemporalFacts(
  { days }: z.output<typeof temporalFactsSchema>,
  random: SeededRandom,
): RankingDataset {
  const stateName = (state: number) => `state-${(state % STATE_COUNT) + 1}`;
  const records = range(days * EVENTS_PER_DAY).flatMap((i): Fact[] => {
    const time = Math.floor(i / EVENTS_PER_DAY) + 1;
    const state = random.below(STATE_COUNT);
    const [from, to] = [state, state + 1 + random.below(NEIGHBOURS)].map(stateName);
    const [action, response] = ACTION_RESPONSE_PAIRS[random.below(ACTION_RESPONSE_PAIRS.length)];
    const common = { kind: 'fact', where: `the events, day ${time}`, group: action } as const;
    return [
      { ...common, subject: from, relation: action, object: to, time },
      { ...common, subject: to, relation: response, object: from, time: time + 1 },
    ];
  });
  const items = range(STATE_COUNT).map((state) => ({ id: stateName(state), title: '' }));
  return createRankingDataset('the events', records, { items, relations: ACTION_RESPONSE_PAIRS.flat() });
}
