import { onTestFinished } from 'vitest';
import { PROTOCOL_VERSION } from '../../federation/wire.js';
import { sha256Sync } from '../../shared/node/hash.js';
import { mapValues } from '../../shared/objects.js';
import { float32, int32 } from '../../shared/tensor/tensor.js';
import { decodeTree, encodeTree } from '../../shared/tensor/tree-codec.js';

export const createModel = (value = 0) => ({
  'fc.weight': float32([value, value], [1, 2]),
  'bn.running_mean': float32([value]),
  'bn.num_batches_tracked': int32([0], []),
});

/** A stand-in for a site's own code, which speaks the protocol. Its training adds `step` to every value. */
export async function runExternalSite(server, id, { model = createModel(), step = 1, rows = 1, metrics = {} } = {}) {
  const transport = server.connect(sha256Sync(id));
  onTestFinished(() => transport.close('the test is over'));
  const tensors = mapValues(model, ({ dtype, shape }) => ({ dtype, shape }));
  const descriptionJson = JSON.stringify({ kind: 'external', tensors });
  const replies = {
    'starting-weights': { values: { weights: model }, weight: 1 },
    train: {
      values: { delta: mapValues(model, (tensor) => ({ ...tensor, data: tensor.data.map(() => step) })) },
      weight: rows,
    },
    evaluate: { values: { metrics }, weight: 1 },
  };
  const asked = [];
  const request = { protocolVersion: PROTOCOL_VERSION, runId: server.runId, clientIds: [id], descriptionJson };
  for await (const { assignment, end } of transport.join(request)) {
    if (end) break;
    if (!assignment) continue;
    asked.push({ task: assignment.task, ...decodeTree(assignment.request.content) });
    const content = encodeTree(replies[assignment.task]);
    const reply = { content, size: content.length, digest: sha256Sync(content) };
    await transport.submit({ clientId: id, assignmentId: assignment.id, reply });
  }
  return asked;
}
