import { expect, test } from 'vitest';
import { packagePath } from '../../shared/node/files.js';
import { sets, simulated } from '../support/cli.js';
import { scratch } from '../support/files.js';

test("the example plugin trains through the package's public entry point", async () => {
  const { done } = await simulated(
    scratch(),
    '--plugin',
    packagePath('examples', 'median.mjs'),
    ...sets({ method: 'median', rounds: 3, 'data.partition': 'iid' }),
  );
  expect(done.metrics.accuracy).toBeGreaterThan(0.9);
});
