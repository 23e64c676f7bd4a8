import { describe, expect, test } from 'vitest';
import { encodeRows } from '../../datasets/encoding.js';
import { instantiateMethod } from '../../jobs/instance.js';
import { resolveJob } from '../../jobs/resolve.js';
import { resolveNewJob } from '../../jobs/revised-defaults.js';
import { gradients } from '../../kernels/graph/autodiff.js';
import { createTrainTask } from '../../methods/personalization/fedpdm/client.js';
import { createComponents } from '../../methods/personalization/fedpdm/components.js';
import { alphaBar, denoisingLoss, sampleDdim } from '../../methods/personalization/fedpdm/diffusion.js';
import fedpdm from '../../methods/personalization/fedpdm/index.js';
import { leakagePenalty, medianNeighbourDistance } from '../../methods/personalization/fedpdm/penalty.js';
import { gaussianConstraint, sampleTeachers } from '../../methods/personalization/fedpdm/server.js';
import { range, total } from '../../shared/math.js';
import { selectByPrefix } from '../../shared/objects.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { countElements, float32, int32 } from '../../shared/tensor/tensor.js';
import { collectTensors } from '../../shared/tensor/tree-codec.js';
import { add, norm, scale, subtract } from '../../shared/tensor/weights.js';
import { runCutMethod } from '../support/cut-models.js';
import { engineOf } from '../support/engines.js';
import { keptBy, serveInMemory } from '../support/federation.js';
import { brief, imagesOf, runMethod } from '../support/methods.js';
import { expectClose, randomTensor } from '../support/tensors.js';

const scope = async (work) => (await engineOf('cpu')).scope(work);
const once = (inputs, body) => scope(async (compute) => (await compute.load({})).step(inputs, body)(inputs));
const method = (options = {}) => ({ name: 'fedpdm', ...brief.fedpdm, ...options });

describe('the penalty', () => {
  const real = float32([0, 0, 1, 1], [2, 2]);
  const penaltyAt = (restored) =>
    once({ restored, real }, (inputs, trace) => {
      const value = leakagePenalty(inputs.restored, inputs.real, trace.constant(0.3));
      return { value, derivative: gradients(value, inputs).restored };
    });

  test('is zero, with no gradient, beyond the margin', async () => {
    const { value, derivative } = await penaltyAt(float32([0.5, 0.5, -1, 0], [2, 2]));
    expect(value.data[0]).toBe(0);
    expect(norm({ derivative })).toBe(0);
  });

  test('is (m - 1e-4)^2, with a finite gradient, on a real feature', async () => {
    const { value, derivative } = await penaltyAt(real);
    expect(value.data[0]).toEqual(expect.closeTo((0.3 - 1e-4) ** 2, 7));
    expect(norm({ derivative })).toBe(0);
  });

  test('pushes away from the nearest real feature', async () => {
    const { value, derivative } = await penaltyAt(float32([0.9, 0.9], [1, 2]));
    expect([...value.data, ...derivative.data]).toEqual([0.04, 0.2, 0.2].map((each) => expect.closeTo(each, 5)));
  });

  test('is measured in the median distance between real neighbours', async () => {
    const spacing = (values) =>
      scope((compute) => medianNeighbourDistance(compute, float32(values, [values.length, 1]), new SeededRandom(1)));
    expect(await spacing([0, 1, 3, 7, 15])).toBe(2);
    expect(await spacing([4])).toBe(0);
  });
});

test('the Gaussian constraint is 0 for equal moments, and 0.443147 for N(0, 1) against N(1, 4)', async () => {
  const { same, apart } = await once({}, (_, trace) => {
    const moments = (mean, variance) => ({ mean: trace.constant(mean), variance: trace.constant(variance) });
    return {
      same: gaussianConstraint(moments(1, 4), moments(1, 4)),
      apart: gaussianConstraint(moments(0, 1), moments(1, 4)),
    };
  });
  expect(same.data[0]).toBe(0);
  expect(apart.data[0]).toEqual(expect.closeTo(0.443147, 6));
});

test('a denoiser that always returns f makes the sampler return f, along the path that the schedule gives', async () => {
  const f = randomTensor([3, 4], 'f');
  const noise = randomTensor([3, 4], 'z');
  const { result, last } = await once({ f, noise, labels: int32([0, 1, 2]) }, (inputs) => {
    const seen = [];
    return { result: sampleDdim((z) => seen.push(z) && inputs.f, inputs.noise, inputs.labels), last: seen[3] };
  });
  expect(result).toEqual(f);
  const implied = scale(
    subtract({ last: noise }, scale({ last: f }, Math.sqrt(alphaBar(50)))),
    1 / Math.sqrt(1 - alphaBar(50)),
  );
  expectClose(
    { last },
    add(scale({ last: f }, Math.sqrt(alphaBar(12))), scale(implied, Math.sqrt(1 - alphaBar(12)))),
    1e-5,
  );
});

test('training noises features by the same schedule, at times 1 to 50', async () => {
  const { z, t } = await once(
    {
      features: float32(
        range(600 * 400).map(() => 3),
        [600, 400],
      ),
      labels: int32(range(600)),
    },
    ({ features, labels }, trace) => {
      const seen = {};
      denoisingLoss((z, t) => Object.assign(seen, { z, t }).z, features, labels, trace.constant(1, 'int32'));
      return { z: seen.z.mean({ axis: 1 }), t: seen.t, spread: seen.z.variance() };
    },
  );
  expect(Math.min(...t.data)).toBe(1);
  expect(Math.max(...t.data)).toBe(50);
  expect(
    Math.max(...range(600).map((row) => Math.abs(z.data[row] - 3 * Math.sqrt(alphaBar(t.data[row]))))),
  ).toBeLessThan(0.2);
});

test('a client never teaches a class that it lacks, and a class that nobody holds is skipped', () => {
  const draws = sampleTeachers(
    [
      [30, 0, 0, 5],
      [10, 7, 0, 0],
    ],
    new SeededRandom(1),
  );
  const taught = (label, teacher) => draws.filter((draw) => draw.label === label && draw.teacher === teacher).length;
  expect([1, 2, 3].map((label) => [taught(label, 0), taught(label, 1)])).toEqual([
    [0, 128],
    [0, 0],
    [128, 0],
  ]);
  // Within three standard deviations of its share, and so well clear of a half.
  expect(Math.abs(taught(0, 0) / 128 - 0.75)).toBeLessThan(0.115);
});

test("on Fashion-MNIST's shapes the denoiser has 212,992 parameters", async () => {
  const { denoiser } = createComponents(
    instantiateMethod(await resolveJob({ method: 'fedpdm' }), {
      kind: 'image',
      shape: [1, 28, 28],
      classes: range(10).map(String),
    }),
  );
  expect(total(Object.values(denoiser.tensors).map(({ shape }) => countElements(shape)))).toBe(212_992);
});

test.each([
  [{ correction: { steps: 0 }, distillation: { steps: 0 } }, []],
  [{ distillation: { steps: 0 } }, ['denoiser']],
  [{ correction: { steps: 0 } }, ['denoiser', 'classifier']],
])('with %j the server departs from the exact weighted average in %j', async (options, moved) => {
  const { traffic } = await runMethod(method(options));
  const [a, b] = traffic.flatMap(({ up }) => (up?.values?.denoiser ? [up] : []));
  const merged = traffic.findLast(({ down }) => down?.denoiser).down;
  for (const part of ['denoiser', 'classifier']) {
    const average = add(...[a, b].map(({ values, weight }) => scale(values[part], weight / 43)));
    expect(norm(subtract(merged[part], average)) > 1e-5, part).toBe(moved.includes(part));
  }
});

test('fitting the denoiser leaves the extractor bit for bit as it was', async () => {
  const after = async (steps) => (await runMethod(method({ denoiser: { hidden: 16, steps } }), { rounds: 1 })).kept[0];
  const without = await after(0);
  const fitted = await after(5);
  expect(fitted.weights).toEqual(without.weights);
  expect(fitted.denoiser).not.toEqual(without.denoiser);
});

describe('recorded traffic', () => {
  /** Names the secrets of which four values in a row occur in any payload, under any name and in any shape. */
  async function secretsIn({ traffic, kept, instance }) {
    const runsOf = ({ data }) => range(Math.max(0, data.length - 3)).map((i) => data.subarray(i, i + 4).join());
    const seen = new Set(Object.values(collectTensors(traffic)).flatMap(runsOf));
    const json = JSON.stringify(traffic, (_, value) => (ArrayBuffer.isView(value) ? undefined : value));
    const found = [];
    for (const [i, own] of kept.entries()) {
      const features = await scope((compute) =>
        createComponents(instance).sharing.extractFeatures(
          compute,
          own,
          encodeRows(imagesOf(i).train, instance.schema),
        ),
      );
      for (const [name, secret] of Object.entries({ ...selectByPrefix('extractor.', own.weights), features })) {
        if (runsOf(secret).some((run) => seen.has(run) || json.includes(run)) || json.includes(`extractor.${name}`))
          found.push(name);
      }
    }
    return [...new Set(found)];
  }

  test('holds no extractor tensor and no real feature', async () => {
    const run = await runMethod(method());
    expect(run.traffic.filter(({ up }) => up?.values?.denoiser)).toHaveLength(4);
    expect(await secretsIn(run)).toEqual([]);
  });

  test('would show both if a client hid them in its upload', async () => {
    const create = (setup) => {
      const inner = fedpdm.create(setup);
      const parts = createComponents(setup);
      inner.tasks[0].run = async (request, client) => {
        const outcome = await createTrainTask(parts).run(request, client);
        const features = await parts.sharing.extractFeatures(client.compute, outcome.state, client.data.train);
        outcome.reply.denoiser['denoiser.time.weight'].data.set([
          ...outcome.state.weights['extractor.conv1.weight'].data,
          ...features.data.subarray(0, 9),
        ]);
        return outcome;
      };
      return inner;
    };
    expect(await secretsIn(await runMethod(method(), { definition: { ...fedpdm, create } }))).toEqual([
      'conv1.weight',
      'features',
    ]);
  });

  test('can hide the label mix', async () => {
    const { traffic } = await runMethod(method({ classCounts: 'presence' }), { rounds: 1, count: 1 });
    expect(traffic.find(({ up }) => up?.values?.classes).up.values.classes).toEqual([20 / 3, 20 / 3, 20 / 3]);
  });
});

describe('conditioned on the model', () => {
  const wide = { name: 'mlp', hidden: [8] };
  const deep = { name: 'mlp', hidden: [4, 8], cut: 2 };

  test('a client replays the features of its own model, and of another only for a class that its own lacks', async () => {
    const groups = [{ name: 'a' }, { name: 'b', model: deep }, { name: 'c', model: deep }];
    const job = await resolveJob({ method: method({ conditionOnModel: true }), model: wide, clients: { groups } });
    const setup = instantiateMethod(job, { kind: 'table', shape: [2], classes: ['x', 'y', 'z'] });
    const { conditions } = createComponents(setup);
    expect(conditions.count).toBe(6);
    const held = [1, 1, 0, 1, 0, 0];
    expect(conditions.chooseForReplay(setup.groups.get('a'), held)).toEqual([0, 1, 2]);
    expect(conditions.chooseForReplay(setup.groups.get('c'), held)).toEqual([3, 1, 5]);
  });

  test("each client counts its rows under its own model's conditions", async () => {
    const run = await runCutMethod('fedpdm', wide, { groupModel: deep, method: method({ conditionOnModel: true }) });
    const counts = run.traffic.flatMap(({ up }) => up?.values?.classes?.join() ?? []);
    expect(new Set(counts)).toEqual(new Set(['6,6,6,0,0,0', '0,0,0,6,6,6']));
  });
});

test('the server warns if class weights correct for rare classes a second time', async () => {
  const job = { rounds: 1, method: method({ logitAdjustment: 1 }), train: { classWeights: { 0: 2 } } };
  const server = await serveInMemory({ ...job, model: { name: 'mlp', hidden: [4] }, clients: { count: 1 } });
  const finished = keptBy(server.client('a', { data: imagesOf(0) }));
  expect((await server.sees({ event: 'warning' })).message).toMatch('both favour rare classes');
  await finished;
});

test('a restarted client keeps its extractor', async () => {
  const extractorAfter = async (restart) => {
    const server = await serveInMemory({ rounds: 3, method: method(), model: 'lenet', clients: { count: 1 } });
    if (restart) {
      const first = server.client('a', { data: imagesOf(0) });
      await server.sees({ event: 'round', round: 1 });
      first.kill();
      await expect(first.done).rejects.toThrow('aborted');
    }
    return (await keptBy(server.client('a', { data: imagesOf(0) }))).weights;
  };
  expect(await extractorAfter(true)).toEqual(await extractorAfter(false));
});

test('a new job has the options for skewed labels on, and one with the first defaults does not have them', async () => {
  const resolveMethod = async (job) => (await resolveNewJob({ method: 'fedpdm', ...job })).job.method;
  const revised = await resolveMethod({});
  expect(revised).toMatchObject({ logitAdjustment: 1, conditionOnModel: true });
  expect(revised.extractorRate).toBeLessThan(1);
  expect(await resolveMethod({ defaults: 1 })).not.toHaveProperty('extractorRate');
});
