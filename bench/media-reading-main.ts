// Covey's side of the `media-reading` benchmark. It runs in a process of its own, so that the peak memory is the reader's.
import { loadDataset } from '../datasets/node/load.js';
import { prepareDocuments } from '../datasets/ranking/documents.js';
import { loadRankingDataset } from '../datasets/ranking/node/load.js';
import { SeededRandom } from '../shared/random/seeded.js';

const [kind, path] = process.argv.slice(2);
const startBytes = 1024 * process.resourceUsage().maxRSS;
const started = process.cpuUsage();
const { length: count } =
  kind === 'images'
    ? (await loadDataset(path)).train.labels
    : prepareDocuments((await loadRankingDataset({ path }, new SeededRandom())).train.records);
const { user, system } = process.cpuUsage(started);
const addedBytes = 1024 * process.resourceUsage().maxRSS - startBytes;
console.log(JSON.stringify({ ms: (user + system) / 1000, addedBytes, count }));
