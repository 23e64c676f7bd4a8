import { batchOf, shuffledBatches } from '../datasets/batches.js';
import { type Examples, encodeRows } from '../datasets/encoding.js';
import type { Rows } from '../datasets/rows.js';
import { buildSchema } from '../datasets/schema.js';
import { poolStatistics } from '../domains/classification/infer-schema.js';
import { getReadOptions } from '../federation/job.js';
import { instantiateMethod } from '../jobs/instance.js';
import { readJobFile } from '../jobs/node/job-file.js';
import { resolveJob } from '../jobs/resolve.js';
import type { Classifier } from '../models/classifiers/zoo.js';
import { seededInitialWeights } from '../models/nn/layer.js';
import { range } from '../shared/math.js';
import { packagePath } from '../shared/node/files.js';
import { SeededRandom } from '../shared/random/seeded.js';
import { loadPopulation, type Population } from '../simulations/client-datasets.js';

export const examplesToTensors = (examples: Examples) => batchOf(examples, range(examples.size));

/** The Fashion-MNIST example, with some settings changed. */
export async function readFashionJob(overrides: readonly string[]) {
  const path = process.env.FASHION_MNIST ? [`data.path=${process.env.FASHION_MNIST}`] : [];
  const file = packagePath('examples', 'fashion-mnist.yaml');
  return (await readJobFile(file, [...path, ...overrides], 'simulation')).written;
}

/**
 * The Fashion-MNIST example, with the data, weights and batch order that let a baseline take exactly the same steps.
 */
export async function prepareFashionJob(overrides: readonly string[] = []) {
  const written = await readFashionJob(overrides);
  const resolved = await resolveJob(written);
  const { job } = resolved;
  const population = (await loadPopulation(job)) as Population<Rows>;
  const schema = buildSchema(
    poolStatistics(job, [...population.clients.values()], population.whole),
    getReadOptions(job),
  );
  const instance = instantiateMethod(resolved, schema);
  const clients = new Map([...population.clients].map(([id, { train }]) => [id, encodeRows(train, schema)]));
  return {
    written,
    instance,
    clients,
    test: encodeRows(population.whole.test as Rows, schema),
    start: seededInitialWeights(job, instance.model as Classifier),
    settings: { rounds: job.rounds, batchSize: job.train.batchSize, ...job.train.optimizer },
    /** The order in which a client goes through its rows in a round. */
    rowOrder(id: string, round: number): number[] {
      const { size } = clients.get(id) as Examples;
      const random = new SeededRandom(job.seed, round, id, 'train', 0);
      return [...shuffledBatches(size, size, 1, random.fork('batches'))][0];
    },
  };
}
