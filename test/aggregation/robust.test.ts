import { expect, test } from 'vitest';
import { totalsToValues } from '../../federation/aggregation/reply-totals.js';
import { computeRobustTotals } from '../../federation/aggregation/robust.js';
import { metric, tensors } from '../../federation/fields.js';
import { resolveJob } from '../../jobs/resolve.js';
import { float32, int32 } from '../../shared/tensor/tensor.js';
import { sets, simulated } from '../support/cli.js';
import { fruitCsv, scratch } from '../support/files.js';

const fields = { t: tensors({ x: float32([0]), count: int32([0]) }), loss: metric() };

function apply(rule, updates) {
  const replies = updates.map((x, i) => ({ t: { x: float32([x]), count: int32([i ? 3 : 9999]) }, loss: i ? 1 : 1e9 }));
  return totalsToValues(fields, computeRobustTotals(rule, fields, replies), 'mean');
}

test.each([
  [{ name: 'median' }, [0, 1, 2, 4, 100], 2],
  [{ name: 'median' }, [0, 1, 2, 100], 1.5],
  [{ name: 'trimmed-mean', faulty: 1 }, [0, 1, 2, 4, 100], 7 / 3],
  [{ name: 'multi-krum', faulty: 1, keep: 1 }, [4, 1, 2, 0, 100], 1],
  [{ name: 'multi-krum', faulty: 1 }, [0, 1, 2, 4, 100], 7 / 4],
])('%j of %j is %d, and a wild counter or metric does not get through', (rule, updates, expected) => {
  expect(apply(rule, updates)).toEqual({ t: { x: float32([expected]), count: int32([3]) }, loss: 1 });
});

test.each([
  [{ aggregation: { name: 'multi-krum', faulty: 4 } }, 'it needs 11 replies, and a round may close with 10'],
  [{ aggregation: { name: 'trimmed-mean', faulty: 3 }, clients: { quorum: 6 } }, 'it needs 7 replies'],
  [{ aggregation: 'median', privacy: { dp: true } }, 'accounted for a sum'],
  [{ compression: 'top-k', privacy: { secureAggregation: true } }, 'cannot be compressed'],
  [{ clients: { count: 2 }, privacy: { secureAggregation: true } }, 'at least 3 clients'],
  [{ clients: { count: 100, perRound: 10 }, privacy: { secureAggregation: true, dp: true } }, 'at least 30'],
])('%j is refused', (job, why) => expect(resolveJob(job)).rejects.toThrow(why));

test('faulty clients ruin the mean, and not the median', async () => {
  const folder = scratch({ 'fruit.csv': fruitCsv(600, 1) });
  const job = {
    'data.path': 'fruit.csv',
    model: 'linear',
    rounds: 4,
    'clients.faulty.count': 3,
    'train.optimizer.lr': 0.5,
  };
  const accuracy = async (aggregation) =>
    (await simulated(folder, '--workers', '1', ...sets({ ...job, aggregation }))).done.metrics.accuracy;
  expect(await accuracy('mean')).toBeLessThan(0.5);
  expect(await accuracy('median')).toBeGreaterThan(0.9);
});
