// Covey's side of the `reading` benchmark. It runs in a process of its own, so that the peak memory is the reader's.
import { loadDataset } from '../datasets/node/load.js';
import { createReadOptions } from '../datasets/read-options.js';
import { computeStatistics } from '../datasets/statistics.js';

const started = performance.now();
const [{ mean }] = computeStatistics(await loadDataset(process.argv[2]), createReadOptions()).statistics.columns;
console.log(
  JSON.stringify({ ms: performance.now() - started, peakBytes: 1024 * process.resourceUsage().maxRSS, mean }),
);
