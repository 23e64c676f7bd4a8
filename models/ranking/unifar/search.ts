import { sequentialBatches } from '../../../datasets/batches.js';
import type { Search } from '../../../datasets/ranking/records.js';
import type { Workspace } from '../../../kernels/engine.js';
import { concatRows, rowViews } from '../../../shared/tensor/rows.js';
import type { HostTensor } from '../../../shared/tensor/tensor.js';
import { Pass } from '../../nn/layer.js';
import { stackVectors } from '../../text/encoder.js';
import { floatInput } from '../step-inputs.js';
import type { Corpus } from './corpus.js';
import { encodeQueryTypes } from './examples.js';
import type { UnifarNetwork } from './network.js';
import type { Passage } from './passages.js';

const INFERENCE_BATCH_SIZE = 64;

async function* encodeInBatches<T>(items: readonly T[], encode: (item: T) => Promise<Passage>) {
  for (const rows of sequentialBatches(items.length, INFERENCE_BATCH_SIZE)) {
    const passages = [];
    for (const row of rows) passages.push(await encode(items[row]));
    yield { some: rows.map((row) => items[row]), passages };
  }
}

/**
 * Each search's score for every paper, beside the frozen encoder's cosine. The index is built for each call from the
 * workspace's weights and the cached passages, so it is never older than the weights.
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
    { ...texts, asks: floatInput(count, 1), named: floatInput(count, facets) },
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
  for await (const { some, passages } of encodeInBatches(searches, corpus.encodeQuery)) {
    const results = await scoreStep({ ...network.pack(passages), ...encodeQueryTypes(some, facets) });
    const [scores, cosines] = [results.scores, results.cosines].map(rowViews) as Float32Array[][];
    for (const [i, search] of some.entries())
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
