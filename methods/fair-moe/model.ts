import { inOrder } from '../../datasets/batches.js';
import { topOf } from '../../datasets/ranking/metrics.js';
import { ofKind } from '../../datasets/ranking/records.js';
import type { Compute } from '../../kernels/engine.js';
import { Pass, trainable } from '../../models/layer.js';
import { mapValues, pickBy } from '../../shared/records.js';
import { float32, int32, type Tensors } from '../../shared/tensor.js';
import { eachRow } from '../../shared/tensor-rows.js';
import { batchesFor, Learner } from '../common/training.js';
import { Choices } from '../ranking/choices.js';
import type { Behaviour, RankerDefinition, Supplies } from '../ranking/ranker.js';
import { Numbering } from '../ranking/steps.js';
import { expertOf } from './experts.js';
import { assessFairness, fairnessFigures, talliesFor } from './fairness.js';
import { Network } from './network.js';
import type { Options } from './options.js';
import { capOf, type Prompt, Template } from './prompts.js';

const AT_ONCE = 128;

function build(given: Options, { catalogue, base }: Supplies): Behaviour {
  // The base learns from prompts as they come, with any number of attributes stated.
  const options: Options = base ? given : { ...given, twins: false, attributes: true, curriculum: 'none' };
  const { items } = catalogue;
  const choices = new Choices(catalogue);
  const template = new Template(catalogue, options);
  const network = new Network(options, template, items.length, base !== undefined);
  const frozen = { ...base, ...network.constants };
  const ofExperts = pickBy(trainable(network.tensors), (_, name) => expertOf(name) !== undefined);

  async function reader(compute: Compute, weights: Tensors) {
    const workspace = await compute.load({ ...frozen, ...weights });
    const step = workspace.step(network.inputs.prompts, (batch, trace) => network.read(batch, new Pass(trace)));
    return async (prompts: readonly Prompt[]) => {
      const answers = [];
      for (const rows of inOrder(prompts.length, AT_ONCE)) {
        const { states, logits } = await step(template.pack(rows.map((row) => prompts[row])));
        const scores = eachRow(logits);
        answers.push(...eachRow(states).map((state, i) => ({ state, scores: scores[i] })));
      }
      return answers;
    };
  }

  return {
    tensors: network.tensors,
    usage: options.experts ? mapValues(ofExperts, () => [1]) : undefined,
    tallies: talliesFor(template),
    figures: (means) => fairnessFigures(template, means),
    check(data) {
      choices.in(data);
      for (const record of ofKind('impression', data.all)) template.profileOf(record);
    },

    async fit(compute, data, session) {
      const { clicks } = choices.in(data);
      const { random, elapsed } = session;
      const cap = capOf(template.attributes.length, elapsed, options.curriculum);
      const learner = await Learner.load(compute, network.tensors, {
        ...session,
        constants: { ...frozen, ...session.constants },
      });
      const step = learner.step(network.inputs.lesson, (batch, pass) => network.loss(batch, pass, options.twins));
      const draws = random.fork('attributes');
      const swaps = random.fork('twins');
      const users = new Numbering<string>();
      const uses: number[] = [];
      for (const rows of batchesFor(clicks.length, session)) {
        const some = rows.map((row) => clicks[row]);
        const prompts = some.map(({ record, history }) => ({
          history,
          profile: template.someOf(template.profileOf(record), base ? 1 : 0, cap, draws),
        }));
        const { tokens, on } = template.pack(prompts);
        const twins = template.pack(
          prompts.map((prompt) => ({ ...prompt, profile: template.twinOf(prompt.profile, swaps) })),
        ).tokens;
        for (const row of eachRow(on))
          for (const [expert, used] of row.entries()) uses[expert] = (uses[expert] ?? 0) + used;
        const owners = int32(some.map(({ record }) => users.of(record.user || record.where)));
        await step({ tokens, on, twins, users: owners, next: int32(some.map(({ item }) => item)) });
      }
      // As if it had made one pass, so that an expert which is always on counts as in FedAvg.
      const usage = mapValues(ofExperts, (_, name) => float32([(data.size * uses[Number(expertOf(name))]) / uses[0]]));
      return { ...(await learner.result()), usage };
    },

    async assess(compute, weights, data) {
      const read = await reader(compute, weights);
      const recommend = async (prompts: readonly Prompt[]) => {
        const answers = await read(prompts);
        for (const [row, { history }] of prompts.entries())
          for (const item of history) answers[row].scores[item] = -Infinity;
        return answers;
      };
      return assessFairness(template, recommend, choices.in(data).test, items.length);
    },

    async rank(compute, weights, { queries, top }) {
      const records = ofKind('impression', queries);
      const prompts = records.map((record) => ({
        history: choices.known(record.history),
        profile: template.profileOf(record),
      }));
      return (await (await reader(compute, weights))(prompts)).map(({ scores }, row) => {
        const allowed = [...new Set(choices.candidatesOf(records[row]))];
        return topOf(
          allowed.map((item) => scores[item]),
          top,
        ).map((i) => ({ id: items[allowed[i]].id, score: scores[allowed[i]] }));
      });
    },
  };
}

export default {
  reads: ['impression'],
  needs: ['catalogue', 'base'],
  training: { batchSize: 16, optimizer: { name: 'adamw', lr: 1e-3 } },
  baseOptions: ({ layers, width, heads, history }) => ({ layers, width, heads, history }),
  build,
} satisfies RankerDefinition<Options>;
