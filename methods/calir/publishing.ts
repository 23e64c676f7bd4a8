import type { Item } from '../../datasets/ranking/records.js';
import type { Compute } from '../../kernels/engine.js';
import { meanSquaredError } from '../../kernels/graph/functions.js';
import { applying, initialWeights, Pass, tensorsOf } from '../../models/layer.js';
import { embedding } from '../../models/layers.js';
import type { SeededRandom } from '../../shared/random.js';
import { range } from '../../shared/records.js';
import { float32, type HostTensor, type Tensors, withData } from '../../shared/tensor.js';
import { eachRow, int32Rows, takeRows } from '../../shared/tensor-rows.js';
import { kMeans } from '../common/clusters.js';
import { descend, drawRows, mapRows } from '../common/steps.js';
import { residualKMeans, tableOf } from '../generative/codebooks.js';
import { mlp, quantise } from '../generative/quantiser.js';
import { Numbering } from '../ranking/steps.js';
import type { Options } from './options.js';

// What the server makes of the public catalogue, once.

const HIDDEN = 128;
const CODE_WIDTH = 32;
const BATCH_SIZE = 256;
const RATE = 2e-3;
const CODEBOOKS = 'codebooks.weight';

/** An RQ-VAE. It trains half of its steps unquantised, so that k-means starts the codebooks on vectors that mean something. */
export async function semanticIds(
  compute: Compute,
  embeddings: HostTensor,
  options: Options,
  random: SeededRandom,
): Promise<HostTensor> {
  const [items, width] = embeddings.shape;
  const layers = {
    encoder: mlp(width, HIDDEN, CODE_WIDTH),
    decoder: mlp(CODE_WIDTH, HIDDEN, width),
    codebooks: embedding(options.levels * options.codes, CODE_WIDTH),
  };
  const features = float32(
    embeddings.data.map((value) => value * Math.sqrt(width)),
    embeddings.shape,
  );

  const train = (weights: Tensors, quantised: boolean) =>
    descend(compute, {
      weights,
      steps: Math.ceil(options.tokenizerSteps / 2),
      lr: RATE,
      random,
      batch: (draws) => ({ x: takeRows(features, drawRows(items, Math.min(items, BATCH_SIZE), draws)) }),
      loss({ x }, _, trace) {
        const run = applying(layers, new Pass(trace));
        if (!quantised) return meanSquaredError(run('decoder', run('encoder', x)), x);
        const { rebuilt, loss } = quantise(run('encoder', x), trace.variable(CODEBOOKS), options);
        return meanSquaredError(run('decoder', rebuilt), x).add(loss.mean());
      },
    });
  async function encode(weights: Tensors) {
    const { points } = await mapRows(compute, weights, { x: features }, ({ x }, pass) => ({
      points: applying(layers, pass)('encoder', x),
    }));
    return eachRow(points);
  }

  const plain = await train(initialWeights(tensorsOf(layers), random), false);
  const codebooks = withData(plain[CODEBOOKS], residualKMeans(await encode(plain), options, random).data);
  const trained = await train({ ...plain, [CODEBOOKS]: codebooks }, true);
  return tableOf(await encode(trained), trained[CODEBOOKS], options);
}

/** Each item's path by k-means, and by k-means again within each cluster. */
function inducedPaths(
  points: readonly ArrayLike<number>[],
  [count, ...deeper]: readonly number[],
  random: SeededRandom,
): number[][] {
  const paths = points.map((): number[] => []);
  for (const [branch, members] of count ? kMeans(points, count, random).entries() : []) {
    const below = inducedPaths(
      members.map((member) => points[member]),
      deeper,
      random,
    );
    for (const [i, member] of members.entries()) paths[member] = [branch, ...below[i]];
  }
  return paths;
}

/** Each item's category at each level [items, depth]. A category is a whole path, and a short one ends in a child of its own. */
export function categoryTable(
  items: readonly Item[],
  embeddings: HostTensor,
  { branches }: Options,
  random: SeededRandom,
): HostTensor {
  const given = items.map(({ categories, category }) => categories ?? (category === undefined ? [] : [category]));
  const paths = given.some(({ length }) => length) ? given : inducedPaths(eachRow(embeddings), branches, random);
  const levels = branches.map(() => new Numbering<string>());
  return int32Rows(
    paths.map((path) => levels.map(({ of }, level) => of(JSON.stringify(range(level + 1).map((i) => path[i]))))),
  );
}
