// A user's program for version 0.1.0. It is type-checked and never run. If it fails, mend Covey and not this file.
import { type Client as AppClient, type ClientOptions, CoveyError, createClient } from 'covey-fl/client';
import { clamp, crossEntropy, gelu, type Tensor } from 'covey-fl/kernels';
import {
  add,
  type Client,
  clientEvaluation,
  defineMethod,
  defineVerifier,
  type Field,
  float32,
  type HostTensor,
  type Language,
  learnLocally,
  type Method,
  type MethodDefinition,
  metric,
  number,
  records,
  refuse,
  type Setup,
  scale,
  score,
  sharedEvaluation,
  subtract,
  type Tensors,
  type TextRecord,
  tally,
  task,
  tensors,
  trainLocally,
  type Verifier,
  z,
  zerosLike,
} from 'covey-fl/methods';
import {
  defineModel,
  flatten,
  type Layer,
  layerNorm,
  linear,
  type ModelDefinition,
  relu,
  sequential,
} from 'covey-fl/models';
import { type RunResult, type ServerEvent, serve, serveQueue } from 'covey-fl/server';
import { type Simulated, simulate } from 'covey-fl/simulate';

const residual = (inner: Layer): Layer => ({
  tensors: inner.tensors,
  forward: (x, pass) => x.add(gelu(inner.forward(x, pass))),
});

const model: ModelDefinition = defineModel({
  name: 'residual',
  build({ shape, outputs, options }) {
    const width = Number(options.width ?? 128);
    return sequential({
      flatten,
      stem: linear(shape[0], width),
      block: residual(sequential({ norm: layerNorm(width), relu, fc: linear(width, width) })),
      head: linear(width, outputs),
    });
  },
});

export const clampedLoss = (logits: Tensor, labels: Tensor): Tensor =>
  crossEntropy(clamp(logits, -5, 5), labels).mean();

const verifier: Verifier = defineVerifier({
  name: 'contains',
  verify: (response, { reference, round }) => round > 0 && response.includes(reference),
});

const flag: Field<boolean> = {
  kind: 'records',
  maxBytes: 8,
  check(value, name) {
    if (typeof value !== 'boolean') throw refuse(`${name} is no flag`);
    return value;
  },
};

interface Kept {
  weights: Tensors;
}

const classifierMethod = defineMethod({
  name: 'damped',
  version: 1,
  summary: 'FedAvg with a server learning rate.',
  options: z.strictObject({ lr: z.number().default(0.5) }),
  create(setup) {
    const weights = tensors(setup.model.tensors);
    const shared = sharedEvaluation(setup.model);
    const personal = clientEvaluation({}, (_sent, kept: Kept) => ({ model: setup.model, weights: kept.weights }));
    const train = task({
      name: 'train',
      request: { weights },
      reply: { delta: weights, loss: metric(), examples: tally(), steps: number({ min: 0 }) },
      async run(request, client: Client<Kept>) {
        const trained = await trainLocally(setup, client, { weights: request.weights });
        const { loss } = await score(client.compute, client.model, trained.weights, client.data.train);
        const examples = client.data.train.size;
        return {
          reply: { delta: subtract(trained.weights, request.weights), loss, examples, steps: trained.steps },
          weight: examples,
          state: { weights: trained.weights },
        };
      },
    });
    const describe = task({
      name: 'describe',
      release: 'each',
      request: {},
      reply: { ready: flag, notes: records(z.array(z.string())) },
      run: async (_request, client) => ({ reply: { ready: true, notes: [client.id] } }),
    });
    return {
      tasks: [train, describe, shared.task, personal.task],
      initial: (start) => ({ weights: start.weights }),
      async round(state, federation) {
        for await (const { client, values } of await federation.collect(describe, {})) {
          if (!values.ready) federation.warn(`${client}: ${values.notes.join()}`);
        }
        const { delta, loss } = await federation.mean(train, state, { among: federation.cohort });
        federation.report({ loss });
        return { weights: add(state.weights, scale(delta, setup.options.lr)) };
      },
      evaluate: shared.report,
      model: (state) => state.weights,
      personalModel: (kept: Kept) => ({ weights: kept.weights }),
    };
  },
});

function createLanguageMethod(setup: Setup<object, Language>): Method<Kept, unknown, Language> {
  const weights = tensors(setup.model.tensors);
  const train = task({
    name: 'train',
    release: 'buffer',
    request: { weights },
    reply: { weights },
    async run(request, client: Client<unknown, Language>) {
      const trained = await learnLocally(setup, client, { weights: request.weights });
      return { reply: { weights: trained.weights } };
    },
  });
  return {
    tasks: [train],
    initial: (start) => ({ weights: start.weights }),
    async round(state, federation) {
      let sum = zerosLike(state.weights);
      for await (const { values } of await federation.buffer(train, state, { size: 2, maxStaleness: 1 })) {
        sum = add(sum, values.weights);
      }
      return { weights: scale(sum, 0.5) };
    },
  };
}

const languageMethod = defineMethod({
  name: 'buffered',
  version: 1,
  summary: 'Averages two replies at a time.',
  trains: 'language',
  options: z.strictObject({}),
  needs: { pool: true },
  training: () => ({ batchSize: 4 }),
  create: createLanguageMethod,
});

export const methods: MethodDefinition[] = [classifierMethod, languageMethod];
export const ones: HostTensor = float32([1, 1], [2]);
export const promptsOf = (pool: readonly TextRecord[]) => pool.map(({ prompt }) => prompt);

function log(event: ServerEvent): void {
  if (event.event === 'round') console.log(event.round, event.metrics.accuracy, event.bytesUp);
  if (event.event === 'warning') console.log(event.message);
}

export async function runServer(): Promise<RunResult> {
  const plugins = [classifierMethod, languageMethod, model, verifier];
  const server = await serve({ method: 'damped' }, { out: 'run', plugins, onEvent: log });
  console.log(await server.invite(), await server.invite({ uses: 2, pin: false }));
  return server.finished;
}

export async function runQueue(): Promise<string> {
  const server = await serveQueue({ out: 'queue' });
  const { modelSha256 } = await server.run('first', { rounds: 1 });
  await server.close();
  return modelSha256;
}

export const runSimulation = (): Promise<Simulated> => simulate({ rounds: 1 }, { out: 'run' });

export async function runApp(invitation: string): Promise<void> {
  const options: ClientOptions = { state: 'state', data: { features: [[0, 1]], labels: ['a'] } };
  const client: AppClient = createClient(options);
  client.on('accepted', ({ round, seconds }) => console.log(round, seconds));
  client.add([{ width: 1, label: 'a' }]);
  try {
    await client.join(invitation, { policy: { budget: { epsilon: 4 } }, approve: ({ rounds }) => rounds < 10 });
  } catch (error) {
    if (error instanceof CoveyError) console.log(error.code);
  }
  await client.predict([[0, 1]], { model: 'personal' });
  await client.complete(['Hello'], { maxTokens: 8 });
  await client.rank([{ history: ['a'] }], { top: 3 });
  await client.anonymize(['I live in Graz.'], { limits: { location: 'BAN' } });
  await client.route([{ question: 'Why?' }], { until: 'decision' });
  await createClient({ state: 'state', llm: { url: 'http://localhost:8080', model: 'own' } }).close();
}
