import type { Search } from '../../../datasets/ranking/records.js';
import type { Workspace } from '../../../kernels/engine.js';
import { concatRows, rowViews } from '../../../shared/tensor/rows.js';
import type { HostTensor } from '../../../shared/tensor/tensor.js';
import { Pass } from '../../nn/layer.js';
import { stackVectors } from '../../text/encoder.js';
import { inBatches } from '../in-batches.js';
import { floatInput } from '../input-specs.js';
import type { Corpus } from './corpus.js';
import type { UnifarNetwork } from './network.js';
import type { Passage } from './passages.js';
import { encodeQueryTypes } from './training-pairs.js';

const INFERENCE_BATCH_SIZE = 64;

async function* encodeInBatches<T>(items: readonly T[], encode: (item: T) => Promise<Passage>) {
  for (const batchItems of inBatches(items, INFERENCE_BATCH_SIZE)) {
    const passages = [];
    for (const item of batchItems) passages.push(await encode(item));
    yield { batchItems, passages };
  }
}

/**
 * Yields each search's scores for all papers, and the frozen encoder's cosines as a baseline. The index is rebuilt from
 * cached passages on every call, so it always matches the workspace's weights.
 */
export async function* searchCorpus(
  network: UnifarNetwork,
  workspace: Workspace,
  corpus: Corpus,
  searches: readonly Search[],
) {
  if (searches.length === 0) return;
  const { texts } = network.inputs;
  const [count] = texts.whole.shape;
  const indexStep = workspace.step(texts, (batch, trace) => ({
    vectors: network.encodeFacets(batch, new Pass(trace)).vectors.reshape([count, -1]),
  }));
  const parts: HostTensor[] = [];
  const pooledVectors: Passage['whole'][] = [];
  for await (const { passages } of encodeInBatches(corpus.papers, corpus.encodePaper)) {
    parts.push((await indexStep(network.pack(passages))).vectors);
    pooledVectors.push(...passages.map(({ whole }) => whole));
  }
  await workspace.write({ index: concatRows(parts), frozen: stackVectors(pooledVectors, network.width) });

  const { facets } = network.options;
  const scoreStep = workspace.step(
    { ...texts, isQuestion: floatInput(count, 1), facetMask: floatInput(count, facets) },
    (batch, trace) => {
      const { vectors, routing } = network.encodeFacets(batch, new Pass(trace));
      return {
        scores: network
          .buildQueryVectors(vectors, routing, batch)
          .matmul(trace.variable('index'), { transposeB: true }),
        cosines: batch.whole.matmul(trace.variable('frozen'), { transposeB: true }),
      };
    },
  );
  for await (const { batchItems, passages } of encodeInBatches(searches, corpus.encodeQuery)) {
    const results = await scoreStep({ ...network.pack(passages), ...encodeQueryTypes(batchItems, facets) });
    const scores = rowViews(results.scores) as Float32Array[];
    const cosines = rowViews(results.cosines) as Float32Array[];
    for (const [i, search] of batchItems.entries())
      yield {
        search,
        scores: corpus.maskExcluded(scores[i], search),
        cosines: corpus.maskExcluded(cosines[i], search),
      };
  }
}

/** For each passage, the unit that each anchor attends to most. */
export async function* findMostAttendedUnits(
  network: UnifarNetwork,
  workspace: Workspace,
  allPassages: readonly Passage[],
) {
  const step = workspace.step(network.inputs.texts, (batch, trace) => ({
    units: network.encodeFacets(batch, new Pass(trace)).logAttention.argmax(),
  }));
  for await (const { passages } of encodeInBatches(allPassages, async (passage) => passage))
    for (const [i, units] of rowViews((await step(network.pack(passages))).units).entries())
      yield { ...passages[i], units };
}
