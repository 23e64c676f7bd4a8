import type { Item } from '../../../datasets/ranking/records.js';
import type { Compute } from '../../../kernels/engine.js';
import { meanSquaredError } from '../../../kernels/graph/functions.js';
import { range } from '../../../shared/math.js';
import type { SeededRandom } from '../../../shared/random/seeded.js';
import { int32Rows, rowViews, takeRows } from '../../../shared/tensor/rows.js';
import { float32, type HostTensor, type Tensors, withData } from '../../../shared/tensor/tensor.js';
import { bindLayers, collectParameterSpecs, initialWeights, Pass } from '../../nn/layer.js';
import { embedding } from '../../nn/layers.js';
import { fitWithAdam, sampleRowIndices } from '../../training/fit.js';
import { kMeans } from '../../training/k-means.js';
import { mapRows } from '../../training/map-batches.js';
import { buildIdTable, residualKMeans } from '../generative/codebooks.js';
import { geluMlp, residualQuantise } from '../generative/quantiser.js';
import { Indexer } from '../indexer.js';
import type { CalirOptions } from './options.js';

// The semantic IDs and the category paths. The server computes both once, from the public catalogue.

const HIDDEN_WIDTH = 128;
const CODE_WIDTH = 32;
const BATCH_SIZE = 256;
const LEARNING_RATE = 2e-3;
const CODEBOOKS = 'codebooks.weight';

/**
 * Trains an RQ-VAE on the products' embeddings, and returns their IDs. The first half of the steps skip quantisation,
 * so that k-means can start the codebooks from a trained encoder's outputs.
 */
export async function buildSemanticIds(
  compute: Compute,
  embeddings: HostTensor,
  options: CalirOptions,
  random: SeededRandom,
): Promise<HostTensor> {
  const [items, width] = embeddings.shape;
  const layers = {
    encoder: geluMlp(width, HIDDEN_WIDTH, CODE_WIDTH),
    decoder: geluMlp(CODE_WIDTH, HIDDEN_WIDTH, width),
    codebooks: embedding(options.levels * options.codes, CODE_WIDTH),
  };
  const features = float32(
    embeddings.data.map((value) => value * Math.sqrt(width)),
    embeddings.shape,
  );

  const train = (weights: Tensors, useQuantiser: boolean) =>
    fitWithAdam(compute, {
      weights,
      steps: Math.ceil(options.tokenizerSteps / 2),
      lr: LEARNING_RATE,
      random,
      batch: (batchRandom) => ({
        x: takeRows(features, sampleRowIndices(items, Math.min(items, BATCH_SIZE), batchRandom)),
      }),
      loss({ x }, _, trace) {
        const applyLayer = bindLayers(layers, new Pass(trace));
        if (!useQuantiser) return meanSquaredError(applyLayer('decoder', applyLayer('encoder', x)), x);
        const { quantised, loss } = residualQuantise(applyLayer('encoder', x), trace.variable(CODEBOOKS), options);
        return meanSquaredError(applyLayer('decoder', quantised), x).add(loss.mean());
      },
    });
  async function encode(weights: Tensors) {
    const { points } = await mapRows(compute, weights, { x: features }, ({ x }, pass) => ({
      points: bindLayers(layers, pass)('encoder', x),
    }));
    return rowViews(points);
  }

  const pretrained = await train(initialWeights(collectParameterSpecs(layers), random), false);
  const codebooks = withData(pretrained[CODEBOOKS], residualKMeans(await encode(pretrained), options, random).data);
  const trained = await train({ ...pretrained, [CODEBOOKS]: codebooks }, true);
  return buildIdTable(await encode(trained), trained[CODEBOOKS], options);
}

/** Each point's path in a tree that is made by k-means, and by k-means again within each cluster. */
function clusterHierarchically(
  points: readonly ArrayLike<number>[],
  [count, ...deeper]: readonly number[],
  random: SeededRandom,
): number[][] {
  const paths = points.map((): number[] => []);
  if (count) {
    for (const [branch, members] of kMeans(points, count, random).entries()) {
      const subpaths = clusterHierarchically(
        members.map((member) => points[member]),
        deeper,
        random,
      );
      for (const [i, member] of members.entries()) paths[member] = [branch, ...subpaths[i]];
    }
  }
  return paths;
}

/**
 * The index of each item's category at each level. [items, depth]
 * A category is identified by its whole path. A path that is too short is continued by an unnamed child.
 */
export function buildCategoryTable(
  items: readonly Item[],
  embeddings: HostTensor,
  { branches }: CalirOptions,
  random: SeededRandom,
): HostTensor {
  const cataloguePaths = items.map(
    ({ categories, category }) => categories ?? (category === undefined ? [] : [category]),
  );
  const paths = cataloguePaths.some(({ length }) => length)
    ? cataloguePaths
    : clusterHierarchically(rowViews(embeddings), branches, random);
  const indexers = branches.map(() => new Indexer<string>());
  return int32Rows(
    paths.map((path) =>
      indexers.map(({ intern }, level) => intern(JSON.stringify(range(level + 1).map((i) => path[i])))),
    ),
  );
}
