import { loadDataset } from '../../datasets/node/load.js';
import { subsetRows } from '../../datasets/rows.js';
import { range } from '../../shared/math.js';
import { decodeTree } from '../../shared/tensor/tree-codec.js';
import { keptBy, serveInMemory } from './federation.js';
import { bandImages, scratch } from './files.js';

const { train } = await loadDataset(scratch(bandImages(60, 'train')));

/** Client i's images. The sizes differ, and leave a short last batch. */
export const imagesOf = (i) => ({
  train: subsetRows(
    train,
    range(20 + 3 * i).map((row) => (23 * i + row) % 50),
  ),
  test: subsetRows(
    train,
    range(10).map((row) => 50 + row),
  ),
});

/** Few steps of each phase, for the methods whose defaults are many. */
export const brief = {
  fedpdm: { denoiser: { hidden: 16, steps: 4, batchSize: 8 }, correction: { steps: 3 }, distillation: { steps: 3 } },
  // With everyone in the buffer, the result does not depend on timing.
  fedbuff: { buffer: 2 },
  sage: { sage: { separator: 'y', close: '?' } },
  'epistemic-exploration': { explore: { prompts: false, groups: 12 } },
  // A plain sum withholds small clusters and a secure one does not, so k-means would set the two apart.
  'unpair-gr': { tokenizer: { rounds: 1, epochs: 2, clusterPasses: 0 } },
  lada: { guard: 'none', probe: 2 },
  fedcg: { gan: { hidden: 16, steps: 4, batchSize: 8 }, distillation: { steps: 3 } },
};

/** Keeps every payload that a client is sent or sends, decoded. */
export const wiretap = (traffic) => (transport) => {
  let uploaded = [];
  const frozenDigests = new Set();
  return {
    ...transport,
    async *join(request) {
      traffic.push({ up: JSON.parse(request.descriptionJson || 'null') });
      for await (const event of transport.join(request)) {
        const frozen = event.assignment?.frozen;
        if (frozen) frozenDigests.add(frozen.digest);
        if (frozen?.content.length) traffic.push({ frozen: decodeTree(frozen.content) });
        if (event.assignment?.request.content.length)
          traffic.push({ down: decodeTree(event.assignment.request.content) });
        yield event;
      }
    },
    async *download(request) {
      const chunks = [];
      for await (const message of transport.download(request)) {
        chunks.push(Buffer.from(message.chunk));
        yield message;
      }
      // An asset, such as the public pool, is no tree.
      const bytes = Buffer.concat(chunks);
      if (frozenDigests.has(request.digest)) traffic.push({ frozen: decodeTree(bytes), isDownload: true });
      else traffic.push(bytes.includes('"tree"') ? { down: decodeTree(bytes) } : { asset: request.digest });
    },
    upload(request) {
      uploaded.push(request.chunk);
      return transport.upload(request);
    },
    submit(request) {
      traffic.push({
        up: request.reply ? decodeTree(request.reply.content ?? Buffer.concat(uploaded)) : request.failure,
      });
      uploaded = [];
      return transport.submit(request);
    },
  };
};

/** Joins a client for each data set, and gives what the server and the clients end with. */
export async function finish(server, clients) {
  const traffic = [];
  const kept = await Promise.all(
    Object.entries(clients).map(([id, client]) => keptBy(server.client(id, { ...client, wrap: wiretap(traffic) }))),
  );
  const { model, serverModel, last, instance } = await server.finished;
  return { model, serverModel, kept, traffic, instance, metrics: last.metrics };
}

/** Runs a method on images through the real protocol. */
export async function runMethod(method, { count = 2, backend = 'cpu', definition, ...job } = {}) {
  const server = await serveInMemory(
    {
      rounds: 2,
      method,
      model: { name: 'cnn', channels: [4], dropout: 0.2 },
      clients: { count, quorum: count },
      train: { batchSize: 8, optimizer: { name: 'sgd', lr: 0.02 } },
      ...job,
    },
    { backend, method: definition },
  );
  return finish(server, Object.fromEntries([...'abc'].slice(0, count).map((id, i) => [id, { data: imagesOf(i) }])));
}
