import { nullable, number, refuse, type Values } from '../../shared/fields.js';
import { mean, total } from '../../shared/records.js';
import { agentEvaluation } from '../common/assessment.js';
import { startOf } from '../common/texts.js';
import { type Client, defineMethod, type Language, type Method, type Setup, task } from '../contract.js';
import { type Allocator, wholePool } from '../distillation/allocator.js';
import { knowledgeField } from '../distillation/knowledge.js';
import { type HostOptions, hostOptions, hostTraining } from '../distillation/options.js';
import { type Pupil, School, type Teacher } from '../distillation/school.js';
import { modelOf } from '../instance.js';

export const fedMktOptions = hostOptions(0.9, 0.1);

export function fedMkt<Offer, Memory>(
  setup: Setup<HostOptions, Language>,
  allocator: Allocator<Offer, Memory>,
): Method<Pupil<Memory>, Pupil<Memory>, Language> {
  const { job, options } = setup;
  const school = new School(setup, allocator);
  const { serverModel } = school;
  type Site = Client<Pupil<Memory>, Language>;
  const keptBy = ({ state }: Site) => state as Pupil<Memory>;
  const evaluation = agentEvaluation(setup, {}, (_, client: Site) => keptBy(client).weights);
  const knowledge = knowledgeField(school.pool, options.topK);

  const train = task({
    name: 'train',
    request: {},
    reply: { knowledge: nullable(knowledge), offer: nullable(allocator.field), loss: number() },
    async run(_, client: Site) {
      const { weights, loss } = await school.trainPrivately(
        client,
        client.state?.weights ?? (await startOf(job, client.model)),
      );
      const teaching = options.toServer
        ? await school.teach(await school.sideOf(client, client.model, weights, client.data.train.records))
        : { knowledge: null, offer: null };
      return { reply: { ...teaching, loss }, state: { ...client.state, weights } };
    },
  });

  const learn = task({
    name: 'learn',
    release: 'each',
    request: { knowledge, offer: allocator.field },
    reply: { taken: number({ min: 0, max: school.pool.length }) },
    async run(teaching, client: Site) {
      const { weights, memory } = keptBy(client);
      school.spelling(serverModel).check(teaching.knowledge);
      const learner = await school.sideOf(client, client.model, weights, client.data.train.records);
      const { pupil, taken } = await school.learn(learner, [{ ...teaching, id: 'server', model: serverModel }], {
        memory,
        selective: true,
      });
      return { reply: { taken: taken[0] }, state: pupil };
    },
  });

  return {
    tasks: [train, learn, evaluation.task],
    checkData: school.checkData,
    initial: async () => ({ weights: await startOf(job, serverModel) }),

    async round(state, federation) {
      const modelFor = (client: string) => modelOf(setup, federation.groupOf(client));
      const check = (reply: Values<typeof train.reply>, client: string) => {
        if (!options.toServer) return;
        if (!reply.knowledge) throw refuse('it has no knowledge');
        allocator.field.check(reply.offer, 'offer');
        school.spelling(modelFor(client)).check(reply.knowledge);
      };
      const [teachers, losses]: [Teacher<Offer>[], number[]] = [[], []];
      for await (const { client, values } of await federation.collect(train, {}, { check })) {
        losses.push(values.loss);
        if (options.toServer) teachers.push({ ...values, id: client, model: modelFor(client) } as Teacher<Offer>);
      }

      const server = await school.sideOf(federation, serverModel, state.weights);
      const { pupil, taken } = options.toServer
        ? await school.learn(server, teachers, { memory: state.memory, selective: true })
        : { pupil: state, taken: [] };
      for (const [i, { id }] of teachers.entries()) federation.report({ toServer: taken[i] }, id);

      let toClients = 0;
      for await (const { client, values } of options.toClients
        ? await federation.collect(learn, await school.teach(server))
        : []) {
        federation.report({ toClient: values.taken }, client);
        toClients += values.taken;
      }
      federation.report({ trainLoss: mean(losses), toServer: total(taken), toClients, ...federation.traffic });
      return pupil;
    },

    async evaluate({ weights }, federation) {
      await evaluation.report(federation, {});
      await school.assessServer(federation, weights);
    },
    serverModel: ({ weights }) => weights,
    personalModel: ({ weights }) => ({ weights }),
  };
}

/** Federated Mutual Knowledge Transfer, as in FATE-LLM. */
export default defineMethod({
  name: 'fedmkt',
  version: 1,
  summary: "The server's language model and the clients' teach each other on a public pool. No weights travel.",
  options: fedMktOptions,
  trains: 'language',
  mixesModels: true,
  needs: { serverModel: true, pool: true },
  training: hostTraining,
  create: (setup) => fedMkt(setup, wholePool),
});
