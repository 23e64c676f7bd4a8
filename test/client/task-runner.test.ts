import { expect, test } from 'vitest';
import { folderStorage } from '../../client/node/state-folder.js';
import { Participant } from '../../client/runtime/participant.js';
import { openRunStore } from '../../client/state/storage.js';
import { DisconnectedError } from '../../client/transport/transport.js';
import { computeStatistics } from '../../datasets/statistics.js';
import { fruitData, gate, serve, tally, totalOf } from '../support/federation.js';
import { filesUnder, scratch } from '../support/files.js';

const prepareParticipants =
  (ids, folder, options = {}) =>
  async ({ job }, runId) => ({
    participants: ids.map(
      (id) => new Participant(id, fruitData(id), openRunStore(folderStorage(`${folder}/${id}`), runId), options),
    ),
    description: computeStatistics(fruitData('a'), job.data),
  });

test("a process works for its next client while the last one's reply is on its way", async () => {
  const working = gate();
  const method = tally({ during: async ({ id }) => id === 'b' && working.open() });
  const server = await serve({ rounds: 1, clients: { count: 2 } }, { method });
  const holdReplies = (transport) => ({
    ...transport,
    submit: (request) => working.opened.then(() => transport.submit(request)),
  });
  server.client('a', { prepare: prepareParticipants(['a', 'b'], scratch()), wrap: holdReplies });
  expect(await totalOf(server)).toBe(11);
});

test('a reply that is not filed is still computed once, if its connection is lost', async () => {
  const server = await serve({ rounds: 1, clients: { count: 1 } });
  const folder = scratch();
  let savedFiles: string[] | undefined;
  const loseFirstReply = (transport) => ({
    ...transport,
    async submit(request) {
      if (savedFiles) return transport.submit(request);
      savedFiles = filesUnder(folder);
      throw new DisconnectedError('the reply was lost');
    },
  });
  const client = server.client('a', {
    prepare: prepareParticipants(['a'], folder, { skipReplyCache: true }),
    wrap: loseFirstReply,
  });
  await client.done;
  expect(savedFiles).toEqual([]);
  expect(client.matching({ event: 'connected' })).toHaveLength(2);
  expect(client.matching({ event: 'started', task: 'train' })).toHaveLength(1);
});
