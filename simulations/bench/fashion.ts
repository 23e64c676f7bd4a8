import { batchOf, shuffledBatches } from '../../datasets/batches.js';
import { conform, type Examples } from '../../datasets/encoding.js';
import type { Rows } from '../../datasets/rows.js';
import { agree } from '../../datasets/schema.js';
import { seededWeights } from '../../methods/common/training.js';
import { instantiate } from '../../methods/instance.js';
import { readingOf } from '../../methods/job.js';
import { checkJob } from '../../methods/registry.js';
import { packagePath } from '../../shared/node/files.js';
import { SeededRandom } from '../../shared/random.js';
import { range } from '../../shared/records.js';
import { readJobFile } from '../job-file.js';
import { loadPopulation, type Population, pooledStatistics } from '../population.js';

export const tensorsOf = (examples: Examples) => batchOf(examples, range(examples.size));

/** The Fashion-MNIST example, with some settings changed. */
export async function fashionFile(changes: readonly string[]) {
  const path = process.env.FASHION_MNIST ? [`data.path=${process.env.FASHION_MNIST}`] : [];
  const file = packagePath('examples', 'fashion-mnist.yaml');
  return (await readJobFile(file, [...path, ...changes], 'simulation')).written;
}

/** The same, with all that a peer needs to take the very same steps. */
export async function fashionJob(changes: readonly string[] = []) {
  const written = await fashionFile(changes);
  const checked = await checkJob(written);
  const { job } = checked;
  const population = (await loadPopulation(job)) as Population<Rows>;
  const schema = agree(pooledStatistics(job, population), readingOf(job));
  const instance = instantiate(checked, schema);
  const clients = new Map([...population.clients].map(([id, { train }]) => [id, conform(train, schema)]));
  return {
    written,
    instance,
    clients,
    test: conform(population.whole.test as Rows, schema),
    start: seededWeights(job, instance.model),
    settings: { rounds: job.rounds, batchSize: job.train.batchSize, ...job.train.optimizer },
    /** The order in which a client goes through its rows in a round. */
    orderOf(id: string, round: number): number[] {
      const { size } = clients.get(id) as Examples;
      const random = new SeededRandom(job.seed, round, id, 'train', 0);
      return [...shuffledBatches(size, size, 1, random.fork('batches'))][0];
    },
  };
}
