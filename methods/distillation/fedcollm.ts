import {
  add,
  type Client,
  defineMethod,
  initialLanguageWeights,
  type Language,
  type Method,
  metric,
  omitFrozen,
  passAt1Evaluation,
  SettingError,
  type Setup,
  subtract,
  task,
  tensors,
} from '../index.js';
import { MutualDistillation, type StudentState } from './mutual-distillation.js';
import { distillationTrainingDefaults, type MutualDistillationOptions, mutualDistillationOptions } from './options.js';
import { type Party, type SampleSelector, wholePoolSelector } from './sample-selector.js';

export const fedCoLlmOptions = mutualDistillationOptions(1, 1);

/** FedCoLLM on the samples that `selector` picks. LaDa passes a selector of its own. */
export function createFedCoLlm<Offer, Memory>(
  setup: Setup<MutualDistillationOptions, Language>,
  selector: SampleSelector<Offer, Memory>,
): Method<Record<'small' | 'large', StudentState<Memory>>, unknown, Language> {
  const { job, options, model } = setup;
  const groupWithModel = job.clients.groups?.findIndex((group) => group.model) ?? -1;
  if (groupWithModel >= 0)
    throw new SettingError(
      ['clients', 'groups', groupWithModel, 'model'],
      '"fedcollm" needs every client to have the job\'s model.',
    );
  const distillation = new MutualDistillation(setup, selector);
  const weights = tensors(model.tensors);
  const evaluation = passAt1Evaluation(setup, { weights }, (request) => request.weights);

  const train = task({
    name: 'train',
    weightedByRows: true,
    request: { weights },
    reply: { delta: tensors(omitFrozen(job, model.tensors)), loss: metric() },
    async run(request, client: Client<unknown, Language>) {
      const trained = await distillation.trainOnPrivateData(client, { weights: request.weights });
      return {
        reply: { delta: subtract(omitFrozen(job, trained.weights), request.weights), loss: trained.loss },
        weight: client.data.train.size,
      };
    },
  });

  async function transfer(teacher: Party, student: Party, { memory }: StudentState<Memory>) {
    const teachers = [
      { ...(await distillation.computeTeacherOutput(teacher)), id: 'peer', model: teacher.loaded.model },
    ];
    return distillation.distill(student, teachers, { memory, selective: false });
  }

  const skipTransfer = (state: StudentState<Memory>) => ({ state, sampleCounts: [0] });

  return {
    tasks: [train, evaluation.task],
    checkData: distillation.checkData,
    initial: async (start) => ({
      small: { weights: start.weights },
      large: { weights: await initialLanguageWeights(job, distillation.serverModel) },
    }),

    async round(state, federation) {
      const { delta, loss } = await federation.mean(train, { weights: state.small.weights });
      const averaged = { ...state.small, weights: add(state.small.weights, delta) };
      const small = await distillation.loadParty(federation, model, averaged.weights);
      const large = await distillation.loadParty(federation, distillation.serverModel, state.large.weights);
      const toSmall = options.toClients ? await transfer(large, small, averaged) : skipTransfer(averaged);
      const toLarge = options.toServer ? await transfer(small, large, state.large) : skipTransfer(state.large);
      federation.report({
        trainLoss: loss,
        toServer: toLarge.sampleCounts[0],
        toClients: toSmall.sampleCounts[0],
        ...federation.traffic,
      });
      return { small: toSmall.state, large: toLarge.state };
    },

    async evaluate({ small, large }, federation) {
      await evaluation.report(federation, { weights: small.weights });
      await distillation.evaluateServerModel(federation, large.weights);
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
  training: distillationTrainingDefaults,
  create: (setup) => createFedCoLlm(setup, wholePoolSelector),
});
