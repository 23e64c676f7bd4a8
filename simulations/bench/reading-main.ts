import { loadDataset } from '../../datasets/node/load.js';
import { reading } from '../../datasets/options.js';
import { describe } from '../../datasets/statistics.js';

const started = performance.now();
const [{ mean }] = describe(await loadDataset(process.argv[2]), reading()).statistics.columns;
console.log(
  JSON.stringify({ ms: performance.now() - started, peakBytes: 1024 * process.resourceUsage().maxRSS, mean }),
);
