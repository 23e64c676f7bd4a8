import * as z from 'zod';
import {
  type Client,
  defineMethod,
  type FieldValues,
  initialLanguageWeights,
  type Language,
  type Method,
  mean,
  nullable,
  number,
  passAt1Evaluation,
  refuse,
  type Setup,
  task,
  total,
} from '../index.js';
import { MutualDistillation, type StudentState, type Teacher } from './mutual-distillation.js';
import { distillationTrainingDefaults, type MutualDistillationOptions, mutualDistillationOptions } from './options.js';
import { createRehearsalLoss } from './rehearsal.js';
import { type SampleSelector, selectFromBestPeer, wholePoolSelector } from './sample-selector.js';
import { topKField } from './top-k-probabilities.js';

export const fedMktOptions = mutualDistillationOptions(0.9, 0.1);

/** FedMKT on the samples that `selector` picks. LaDa passes a selector of its own. */
export function createFedMkt<Offer, Memory>(
  setup: Setup<MutualDistillationOptions, Language>,
  selector: SampleSelector<Offer, Memory>,
): Method<StudentState<Memory>, StudentState<Memory>, Language> {
  const { job, options } = setup;
  const distillation = new MutualDistillation(setup, selector);
  const { serverModel } = distillation;
  type FedMktClient = Client<StudentState<Memory>, Language>;
  const getStudentState = ({ state }: FedMktClient) => state as StudentState<Memory>;
  const evaluation = passAt1Evaluation(setup, {}, (_, client: FedMktClient) => getStudentState(client).weights);
  const knowledge = topKField(distillation.pool, options.topK);

  const trainTask = task({
    name: 'train',
    request: {},
    reply: { knowledge: nullable(knowledge), offer: nullable(selector.offerField), loss: number() },
    async run(_, client: FedMktClient) {
      const { weights, loss } = await distillation.trainOnPrivateData(
        client,
        client.state ?? { weights: await initialLanguageWeights(job, client.model) },
      );
      const teacherOutput = options.toServer
        ? await distillation.computeTeacherOutput(
            await distillation.loadParty(client, client.model, weights, client.data.train.records),
          )
        : { knowledge: null, offer: null };
      return { reply: { ...teacherOutput, loss }, state: { ...client.state, weights } };
    },
  });

  const distillTask = task({
    name: 'learn',
    release: 'each',
    request: { knowledge, offer: selector.offerField },
    reply: { taken: number({ min: 0, max: distillation.pool.length }) },
    async run(teacherOutput, client: FedMktClient) {
      const { weights, memory } = getStudentState(client);
      distillation.tokenizedPool(serverModel).check(teacherOutput.knowledge);
      const student = await distillation.loadParty(client, client.model, weights, client.data.train.records);
      const teachers = [{ ...teacherOutput, id: 'server', model: serverModel }];
      const { state, sampleCounts } = await distillation.distill(student, teachers, { memory, selective: true });
      return { reply: { taken: sampleCounts[0] }, state };
    },
  });

  return {
    tasks: [trainTask, distillTask, evaluation.task],
    checkData: distillation.checkData,
    initial: async () => ({ weights: await initialLanguageWeights(job, serverModel) }),

    async round(state, federation) {
      const getClientModel = (client: string) => setup.groups.get(federation.groupOf(client) ?? '') ?? setup.model;
      const check = (reply: FieldValues<typeof trainTask.reply>, client: string) => {
        if (!options.toServer) return;
        if (!reply.knowledge) throw refuse('it has no knowledge');
        selector.offerField.check(reply.offer, 'offer');
        distillation.tokenizedPool(getClientModel(client)).check(reply.knowledge);
      };
      const teachers: Teacher<Offer>[] = [];
      const losses: number[] = [];
      for await (const { client, values } of await federation.collect(trainTask, {}, { check })) {
        losses.push(values.loss);
        if (options.toServer) teachers.push({ ...values, id: client, model: getClientModel(client) } as Teacher<Offer>);
      }

      const server = await distillation.loadParty(federation, serverModel, state.weights);
      const { state: nextState, sampleCounts } = options.toServer
        ? await distillation.distill(server, teachers, { memory: state.memory, selective: true })
        : { state, sampleCounts: [] };
      for (const [i, { id }] of teachers.entries()) federation.report({ toServer: sampleCounts[i] }, id);

      let toClients = 0;
      if (options.toClients) {
        const teacherOutput = await distillation.computeTeacherOutput(server);
        for await (const { client, values } of await federation.collect(distillTask, teacherOutput)) {
          federation.report({ toClient: values.taken }, client);
          toClients += values.taken;
        }
      }
      federation.report({ trainLoss: mean(losses), toServer: total(sampleCounts), toClients, ...federation.traffic });
      return nextState;
    },

    async evaluate({ weights }, federation) {
      await evaluation.report(federation, {});
      await distillation.evaluateServerModel(federation, weights);
    },
    serverModel: ({ weights }) => weights,
    personalModel: ({ weights }) => ({ weights }),
  };
}

const createRehearsingSelector = (strength: number): typeof wholePoolSelector => ({
  ...wholePoolSelector,
  selectSamples: async (student, peers) => ({
    items: selectFromBestPeer(peers),
    extraLoss: createRehearsalLoss(student, strength),
  }),
});

/** Federated Mutual Knowledge Transfer, as in FATE-LLM. Rehearsal is our addition. */
export default defineMethod({
  name: 'fedmkt',
  version: 1,
  summary: "The server's language model and the clients' teach each other on a public pool. No weights travel.",
  options: fedMktOptions.extend({
    /** The weight of a client's loss on its own records while it trains on the pool. */
    rehearsal: z.number().min(0).max(1e6).optional(),
  }),
  trains: 'language',
  mixesModels: true,
  needs: { serverModel: true, pool: true },
  training: distillationTrainingDefaults,
  create: (setup) => createFedMkt(setup, createRehearsingSelector(setup.options.rehearsal ?? 0)),
});
