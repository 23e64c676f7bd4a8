import { readPolicyFile } from '../../client/node/policy-file.js';
import { Policy } from '../../client/policy.js';
import { cautionsAbout } from '../../methods/aggregation/checks.js';
import { type Disclosure, type Explanation, explain } from '../../methods/aggregation/disclosure.js';
import { loadPlugins } from '../../methods/node/plugins.js';
import { checkJob } from '../../methods/registry.js';
import { counted, size } from '../../shared/words.js';
import { readJobFile } from '../../simulations/job-file.js';
import { outline } from '../../simulations/outline.js';
import type { JobFlags } from '../flags.js';
import { table } from '../format.js';
import type { Output } from '../output.js';
import { showTransfer } from '../progress.js';

const SEEN = { nothing: 'nothing: it is withheld', sum: 'only the sum over clients', own: "this client's own" };

function rowOf({ task, field, kind, values, bytes, atMost, seen, noised, compression }: Disclosure): string[] {
  return [
    `${task}/${field}`,
    kind === 'tensors' && values ? `tensors, ${counted(values, 'value')}` : kind,
    bytes ? `${atMost ? 'up to ' : ''}${size(bytes)}${compression ? ` as ${compression}` : ''}` : '-',
    SEEN[seen] + (noised ? ', clipped' : ''),
  ];
}

function inWords({ statistics, secureAggregation: plan, dp }: Explanation): string[] {
  return [
    statistics
      ? `On joining: its name and its columns' names. Before round 1: its number of rows and its labels, and each column's mean and deviation or its common values. The server sees ${plan ? 'only their sum over clients' : 'these'}.`
      : 'On joining: its name, and nothing about its data.',
    ...(dp
      ? []
      : [
          `With each reply goes its weight, usually its number of rows${plan ? ', which is masked along with the reply' : ''}.`,
        ]),
    '',
    'In transit: TLS, unless the server is on loopback or has --plaintext.',
    plan
      ? `Secure aggregation: each client also sends keys and shares of them. It masks with ${plan.neighbours} others, ${plan.threshold} shares open a secret, and no sum is of fewer than ${plan.survivors} of a full round's clients.`
      : 'Secure aggregation: off.',
    dp
      ? `Differential privacy: epsilon ${dp.epsilon.toFixed(2)} at delta ${dp.delta}, with a noise multiplier of ${dp.noiseMultiplier.toPrecision(3)}. The server adds the noise, so this does not hold against the server.`
      : 'Differential privacy: off. The trained model may give away some of the data.',
  ];
}

export async function run(
  output: Output,
  path: string,
  flags: JobFlags & { data?: string; policy?: string },
): Promise<void> {
  const { written, locate } = await readJobFile(path, flags.set ?? [], 'deployment');
  const rules = flags.policy === undefined ? undefined : await readPolicyFile(flags.policy);
  try {
    const checked = await checkJob(written, await loadPlugins(flags.plugin));
    const { instance, standIn } = await outline(checked, {
      data: flags.data,
      onTransfer: (event) => showTransfer(output, event),
    });
    const { job, routes, budget } = instance;
    const explanation = explain(instance);
    const cautions = cautionsAbout(job, [...routes.values()], budget);
    output.record({ event: 'explanation', ...explanation, standIn, cautions });

    output.say(
      `In each of ${counted(job.rounds, 'round')} of ${job.method.name} that it is drawn for, a client may send this and nothing else:\n`,
    );
    output.say(`${table([['field', 'kind', 'size', 'the server sees'], ...explanation.fields.map(rowOf)], 'left')}\n`);
    if (standIn)
      output.say(
        'No data is at hand, so sizes are for a stand-in: 28 x 28 images of 10 classes. Give your own with --data.',
      );
    for (const line of [...inWords(explanation), ...cautions]) output.say(line);
    if (!rules) return;
    const policy = new Policy(rules, { read: async () => ({}), write: async () => {} });
    policy.checkJob(job);
    await policy.checkInstance(instance, '');
    output.say(`${flags.policy} allows this job${rules.budget ? ', if none of its budget has been spent' : ''}.`);
  } catch (error) {
    throw locate(error);
  }
}
