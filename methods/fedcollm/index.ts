import { metric, tensors } from '../../shared/fields.js';
import { SettingError } from '../../shared/settings.js';
import { add, subtract } from '../../shared/weights.js';
import { agentEvaluation } from '../common/assessment.js';
import { startOf } from '../common/texts.js';
import { type Client, defineMethod, type Language, type Method, type Setup, task } from '../contract.js';
import { type Allocator, type Side, wholePool } from '../distillation/allocator.js';
import { type HostOptions, hostOptions, hostTraining } from '../distillation/options.js';
import { type Pupil, School } from '../distillation/school.js';

export const fedCoLlmOptions = hostOptions(1, 1);

export function fedCoLlm<Offer, Memory>(
  setup: Setup<HostOptions, Language>,
  allocator: Allocator<Offer, Memory>,
): Method<Record<'small' | 'large', Pupil<Memory>>, unknown, Language> {
  const { job, options, model } = setup;
  const odd = job.clients.groups?.findIndex((group) => group.model) ?? -1;
  if (odd >= 0)
    throw new SettingError(
      ['clients', 'groups', odd, 'model'],
      '"fedcollm" needs every client to have the job\'s model.',
    );
  const school = new School(setup, allocator);
  const weights = tensors(model.tensors);
  const evaluation = agentEvaluation(setup, { weights }, (sent) => sent.weights);

  const train = task({
    name: 'train',
    request: { weights },
    reply: { delta: weights, loss: metric() },
    async run(sent, client: Client<unknown, Language>) {
      const trained = await school.trainPrivately(client, sent.weights);
      return {
        reply: { delta: subtract(trained.weights, sent.weights), loss: trained.loss },
        weight: client.data.train.size,
      };
    },
  });

  async function transfer(teacher: Side, learner: Side, { memory }: Pupil<Memory>) {
    const teachers = [{ ...(await school.teach(teacher)), id: 'peer', model: teacher.loaded.model }];
    return school.learn(learner, teachers, { memory, selective: false });
  }

  return {
    tasks: [train, evaluation.task],
    checkData: school.checkData,
    initial: async (start) => ({
      small: { weights: start.weights },
      large: { weights: await startOf(job, school.serverModel) },
    }),

    async round(state, federation) {
      const { delta, loss } = await federation.mean(train, { weights: state.small.weights });
      const averaged = { ...state.small, weights: add(state.small.weights, delta) };
      const small = await school.sideOf(federation, model, averaged.weights);
      const large = await school.sideOf(federation, school.serverModel, state.large.weights);
      const down = options.toClients ? await transfer(large, small, averaged) : { pupil: averaged, taken: [0] };
      const up = options.toServer ? await transfer(small, large, state.large) : { pupil: state.large, taken: [0] };
      federation.report({ trainLoss: loss, toServer: up.taken[0], toClients: down.taken[0], ...federation.traffic });
      return { small: down.pupil, large: up.pupil };
    },

    async evaluate({ small, large }, federation) {
      await evaluation.report(federation, { weights: small.weights });
      await school.assessServer(federation, large.weights);
    },
    model: ({ small }) => small.weights,
    serverModel: ({ large }) => large.weights,
  };
}

/** FedCoLLM, as in FATE-LLM. */
export default defineMethod({
  name: 'fedcollm',
  version: 1,
  summary: 'Clients train one small language model, which the server then co-tunes with its own on a public pool.',
  options: fedCoLlmOptions,
  trains: 'language',
  mixesModels: true,
  needs: { serverModel: true, pool: true },
  training: hostTraining,
  create: (setup) => fedCoLlm(setup, wholePool),
});
