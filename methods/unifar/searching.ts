import { inOrder } from '../../datasets/batches.js';
import type { Search } from '../../datasets/ranking/records.js';
import type { Workspace } from '../../kernels/engine.js';
import { Pass } from '../../models/layer.js';
import { stacked } from '../../models/text/encoder.js';
import type { HostTensor } from '../../shared/tensor.js';
import { eachRow, joinRows } from '../../shared/tensor-rows.js';
import { floats } from '../ranking/steps.js';
import { howAsked } from './lessons.js';
import type { Library } from './library.js';
import type { Network } from './network.js';
import type { Passage } from './passages.js';

const AT_ONCE = 64;

async function* inBatches<T>(all: readonly T[], read: (each: T) => Promise<Passage>) {
  for (const rows of inOrder(all.length, AT_ONCE)) {
    const passages = [];
    for (const row of rows) passages.push(await read(all[row]));
    yield { some: rows.map((row) => all[row]), passages };
  }
}

/**
 * Each search's score for every paper, beside the frozen encoder's cosine. The index is built for each call from the
 * workspace's weights and the cached passages, so it is never older than the weights.
 */
export async function* searchAll(
  network: Network,
  workspace: Workspace,
  library: Library,
  searches: readonly Search[],
) {
  if (searches.length === 0) return;
  const { texts } = network.inputs;
  const [count] = texts.whole.shape;
  const indexing = workspace.step(texts, (batch, trace) => ({
    vectors: network.facets(batch, new Pass(trace)).vectors.reshape([count, -1]),
  }));
  const parts: HostTensor[] = [];
  const wholes: Passage['whole'][] = [];
  for await (const { passages } of inBatches(library.papers, library.passage)) {
    parts.push((await indexing(network.pack(passages))).vectors);
    wholes.push(...passages.map(({ whole }) => whole));
  }
  await workspace.write({ index: joinRows(parts), frozen: stacked(wholes, network.width) });

  const { facets } = network.options;
  const scoring = workspace.step({ ...texts, asks: floats(count, 1), named: floats(count, facets) }, (batch, trace) => {
    const { vectors, routing } = network.facets(batch, new Pass(trace));
    return {
      scores: network.probing(vectors, routing, batch).matmul(trace.variable('index'), { transposeB: true }),
      cosines: batch.whole.matmul(trace.variable('frozen'), { transposeB: true }),
    };
  });
  for await (const { some, passages } of inBatches(searches, library.probe)) {
    const results = await scoring({ ...network.pack(passages), ...howAsked(some, facets) });
    const [scores, cosines] = [results.scores, results.cosines].map(eachRow) as Float32Array[][];
    for (const [i, search] of some.entries())
      yield { search, scores: library.narrowed(scores[i], search), cosines: library.narrowed(cosines[i], search) };
  }
}

/** For each passage, the unit that each anchor attends to most. */
export async function* favourites(network: Network, workspace: Workspace, all: readonly Passage[]) {
  const step = workspace.step(network.inputs.texts, (batch, trace) => ({
    units: network.facets(batch, new Pass(trace)).logAttention.argmax(),
  }));
  for await (const { passages } of inBatches(all, async (passage) => passage))
    for (const [i, units] of eachRow((await step(network.pack(passages))).units).entries())
      yield { ...passages[i], units };
}
