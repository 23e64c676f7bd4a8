import { execFile, execFileSync } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { packagePath } from '../../shared/node/files.js';
import { fruitCsv, scratch } from '../support/files.js';

const LOOPBACK_ONLY = ['--map-root-user', '--net', 'sh', '-c', 'ip link set lo up && exec "$@"', 'sh'];

test.skipIf(process.env.CI)('Firefox finishes a run on the join page, and predicts with the server gone', async () => {
  const firefox = process.env.FIREFOX ?? execFileSync('which', ['firefox-esr'], { encoding: 'utf8' }).trim();
  const script = packagePath('test', 'support', 'join-in-firefox.mjs');
  const command = [process.execPath, script, firefox, scratch({ 'rows.csv': fruitCsv(200, 1) })];
  const { stdout } = await promisify(execFile)('unshare', [...LOOPBACK_ONLY, ...command]);
  const { end, metrics, score, prediction } = JSON.parse(stdout);
  expect(end).toBe('The run has finished');
  expect(metrics.accuracy).toBeGreaterThan(0.8);
  expect(score).toBe(`${(100 * metrics.accuracy).toFixed(1)}%`);
  expect(prediction).toBe('apple');
});
