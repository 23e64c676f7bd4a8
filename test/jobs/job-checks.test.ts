import { expect, test } from 'vitest';
import { resolveJob } from '../../jobs/resolve.js';
import fedavg from '../../methods/averaging/fedavg.js';

const mixed = { ...fedavg, name: 'mixed', mixesModels: true };

const withGroupModel = (model, groupModel) => ({
  method: 'mixed',
  model,
  clients: { groups: [{ name: 'a' }, { name: 'b', model: groupModel }] },
});

test.each([
  [
    withGroupModel('gpt', 'mlp'),
    'clients.groups.1.model: it is a classifier, and a job cannot mix that with a language model.',
  ],
  [
    withGroupModel('mlp', 'elstar'),
    'clients.groups.1.model: it is a ranking model, and a job cannot mix that with a classifier.',
  ],
  [
    { model: 'mlp', server: { model: 'gpt' } },
    'model: it is a classifier, and a job cannot mix that with a language model.',
  ],
  [
    withGroupModel('elstar', { name: 'elstar', from: 'run' }),
    "a group's model can start from a file only if it is a language model or a pretrained encoder.",
  ],
])('%j is refused', async (job, message) => {
  await expect(resolveJob(job, [mixed])).rejects.toThrow(message);
});
