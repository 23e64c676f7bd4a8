import { type Examples, encodeRows, readTable } from '../../datasets/encoding.js';
import { auc } from '../../datasets/metrics.js';
import type { Rows } from '../../datasets/rows.js';
import { buildSchema } from '../../datasets/schema.js';
import { poolStatistics } from '../../domains/classification/infer-schema.js';
import { getReadOptions } from '../../federation/job.js';
import { resolveJob } from '../../jobs/resolve.js';
import { mean } from '../../shared/math.js';
import { TensorHash } from '../../shared/node/hash.js';
import { float32, int32 } from '../../shared/tensor/tensor.js';
import { loadPopulation, type Population } from '../../simulations/client-datasets.js';
import { writeAdult } from '../adult.js';
import { ensureFlower } from '../flower.js';
import {
  assertClose,
  type BenchmarkRun,
  baselineScriptPath,
  runBaseline,
  runCovey,
  withTempFolder,
} from '../framework-runs.js';
import type { Measurement } from '../report.js';

const XGBOOST_VERSION = '3.2.0';
const CLIENTS = 10;
const TREES = 50;
const METHOD = { name: 'boosted-trees', lr: 0.2, maxDepth: 6, maxBins: 256, l2: 1, minChildWeight: 1 };
const MAX_AUC_GAP = 0.003;

/**
 * Under bagging every client adds a tree in each round, so it is run for as many trees, and for as many rounds. In the latter
 * the learning rate is divided among the clients, as Flower's example does with `scaled-lr`.
 */
const FLOWER_ARMS = [
  { row: 'cyclic', strategy: 'cyclic', rounds: TREES, eta: METHOD.lr },
  { row: 'bagging-trees', strategy: 'bagging', rounds: TREES / CLIENTS, eta: METHOD.lr },
  { row: 'bagging-rounds', strategy: 'bagging', rounds: TREES, eta: METHOD.lr / CLIENTS },
];

const createJob = (path: string) => ({
  method: METHOD,
  rounds: TREES,
  // No category is withheld, as none is from XGBoost.
  data: { path, label: 'income', minCount: 1, partition: { name: 'dirichlet', alpha: 0.5 } },
  clients: { count: CLIENTS },
  evaluate: { every: TREES },
});

function toTensors(examples: Examples) {
  const { columns } = readTable(examples);
  const values = columns.flatMap((column) => [...column]);
  return { columns: float32(values, [columns.length, examples.size]), labels: int32(examples.labels) };
}

/** The rows that the job deals to each client, and XGBoost's names for its settings. */
async function prepareBaselines(written: object) {
  const { job } = await resolveJob(written);
  const { clients, whole } = (await loadPopulation(job)) as Population<Rows>;
  const schema = buildSchema(poolStatistics(job, [...clients.values()], whole), getReadOptions(job));
  const clientFiles = [...clients.values()].map(({ train }, i) => [
    `client-${i + 1}`,
    toTensors(encodeRows(train, schema)),
  ]);
  const { lr, maxDepth, maxBins, l2, minChildWeight } = METHOD;
  return {
    files: { ...Object.fromEntries(clientFiles), test: toTensors(encodeRows(whole.test as Rows, schema)) },
    settings: {
      clients: CLIENTS,
      rounds: TREES,
      eta: lr,
      positiveRate: mean([...encodeRows(whole.train, schema).labels]),
      types: schema.columns?.map(({ type }) => (type === 'category' ? 'c' : 'q')),
      xgboost: { max_depth: maxDepth, max_bin: maxBins, lambda: l2, min_child_weight: minChildWeight },
    },
  };
}

async function measure(folder: string): Promise<Measurement[]> {
  const flower = ensureFlower([`xgboost-cpu==${XGBOOST_VERSION}`]);
  await writeAdult(folder);
  const job = createJob(folder);
  const { files, settings } = await prepareBaselines(job);
  const runXgboost = async (script: string[], overrides = {}) => {
    const [name, ...args] = script;
    const input = { files, settings: { ...settings, ...overrides } };
    const run = (await runBaseline([flower.python, baselineScriptPath(name), ...args], input, flower)) as BenchmarkRun;
    return { ms: run.ms, auc: auc(files.test.labels.data, Float64Array.from(run.model.margins.data)) };
  };

  const ours = await runCovey(job);
  const ourAuc = ours.rounds[TREES - 1].metrics.auc;
  const alone = await runCovey({ ...job, clients: { count: 1 } });
  const hash = ({ model }: BenchmarkRun) => new TensorHash().add(model).hex();
  assertClose('the models of ten clients and of one', Number(hash(ours) !== hash(alone)), 0);
  const compare = (row: string, baselineName: string, theirs: { ms: number; auc: number }): Measurement => ({
    row: `trees-${row}`,
    setup: `${CLIENTS} clients`,
    baselineName,
    unit: 's',
    ours: ours.ms / 1000,
    theirs: theirs.ms / 1000,
    note: `Test AUC ${ourAuc.toFixed(4)} and ${theirs.auc.toFixed(4)}.`,
  });

  const pooled = await runXgboost(['xgboost_trees.py']);
  assertClose('the test AUCs', Math.abs(ourAuc - pooled.auc), MAX_AUC_GAP);
  const measurements = [compare('pooled', `XGBoost ${XGBOOST_VERSION} on the pooled rows`, pooled)];
  for (const { row, ...arm } of FLOWER_ARMS) {
    const theirs = await runXgboost(['flower_launch.py', 'classic'], { ...arm, script: 'flower_trees.py' });
    measurements.push(compare(row, `${flower.name} (${arm.strategy}, ${arm.rounds} rounds)`, theirs));
  }
  return measurements;
}

/** Boosted trees on Adult, from the start of the first process until the test rows are scored and the result is written. */
export default async function* benchTrees(): AsyncGenerator<Measurement> {
  yield* await withTempFolder(measure);
}
