import { CoveyError } from '../../shared/errors.js';
import { range } from '../../shared/math.js';
import { mapValues } from '../../shared/objects.js';
import { float32, type HostTensor } from '../../shared/tensor/tensor.js';
import { LR } from '../workloads.js';
import { GPT, type WebGpuBaseline } from './baseline.js';
import { loadPackages, type Untyped, VERSIONS } from './packages.js';

type Weights = Record<string, Untyped>;

/**
 * jax-js submits nothing until a result is asked for, and its docs advise against queueing too much, since each queued
 * step holds its buffers. Waiting after every step was a little slower than this.
 */
const MAX_QUEUED_STEPS = { mlp: 30, lenet: 10, gpt: 2, matmul: 10 };

/** Each function takes ownership of its arguments; `.ref` lends one. The models only borrow their weights. */
function defineModels({ numpy: np, nn, lax }: Untyped) {
  const mlp = (w: Weights, input: Untyped) => {
    const dense = (name: string, x: Untyped) =>
      np.dot(x, w[`${name}.weight`].ref.transpose()).add(w[`${name}.bias`].ref);
    return dense('fc3', nn.relu(dense('fc2', nn.relu(dense('fc1', input)))));
  };
  const lenet = (w: Weights, images: Untyped) => {
    const conv = (name: string, x: Untyped) =>
      lax.conv(x, w[`${name}.weight`].ref, [1, 1], 'VALID').add(w[`${name}.bias`].ref.reshape([-1, 1, 1]));
    const pool = (x: Untyped) => lax.reduceWindow(x, np.max, [2, 2], [2, 2]);
    const features = pool(conv('conv2', pool(nn.relu(conv('conv1', images)))));
    return mlp(w, nn.relu(features.reshape([features.shape[0], -1])));
  };
  const gpt = (w: Weights, tokens: Untyped) => {
    const getWeight = (name: string) => w[`transformer.${name}`].ref;
    const dense = (name: string, x: Untyped) => np.dot(x, getWeight(`${name}.weight`)).add(getWeight(`${name}.bias`));
    const norm = (name: string, x: Untyped) =>
      nn
        .standardize(x, -1, { epsilon: GPT.epsilon })
        .mul(getWeight(`${name}.weight`))
        .add(getWeight(`${name}.bias`));
    const [rows, time] = tokens.shape;
    let x = np
      .take(getWeight('wte.weight'), tokens, 0)
      .add(getWeight('wpe.weight'))
      .reshape([rows * time, -1]);
    for (const block of range(GPT.layers).map((layer) => `h.${layer}`)) {
      const parts = np.split(dense(`${block}.attn.c_attn`, norm(`${block}.ln_1`, x.ref)), 3, 1);
      const heads = parts.map((part: Untyped) => part.reshape([rows, time, GPT.heads, -1]));
      const attended = nn.dotProductAttention(...heads, { isCausal: true });
      x = x.add(dense(`${block}.attn.c_proj`, attended.reshape([rows * time, -1])));
      const hidden = nn.gelu(dense(`${block}.mlp.c_fc`, norm(`${block}.ln_2`, x.ref)), { approximate: true });
      x = x.add(dense(`${block}.mlp.c_proj`, hidden));
    }
    return np.dot(norm('ln_f', x), getWeight('wte.weight').transpose());
  };
  return { mlp, lenet, gpt };
}

/** jax-js parses an `einsum` with two iterator methods that Node 20 lacks. It does so only while it traces. */
function addIteratorMethods(): void {
  const iterator = Object.getPrototypeOf(Object.getPrototypeOf([].values()));
  for (const name of ['map', 'filter']) {
    iterator[name] ??= function (this: Iterable<unknown>, each: unknown) {
      return ([...this] as Untyped)[name](each).values();
    };
  }
}

/** jax-js, with the whole step under one `jit`. */
export async function openJaxBaseline(): Promise<WebGpuBaseline> {
  addIteratorMethods();
  const [jax] = await loadPackages('@jax-js/jax');
  const { numpy: np, nn, tree } = jax;
  if (!(await jax.init('webgpu')).includes('webgpu')) throw new CoveyError('failed', 'jax-js could not open WebGPU.');
  jax.defaultDevice('webgpu');
  const upload = ({ data, shape, dtype }: HostTensor) => np.array(data, { shape, dtype });

  const createTrainStep = (model: (w: Weights, x: Untyped) => Untyped) => {
    const loss = (w: Weights, x: Untyped, y: Untyped) => {
      const logits = model(w, x);
      tree.dispose(w);
      const [rows, classes] = logits.shape;
      return nn
        .logSoftmax(logits)
        .mul(nn.oneHot(y.reshape([rows]), classes))
        .sum()
        .mul(-1 / rows);
    };
    return (w: Weights, x: Untyped, y: Untyped) => {
      const gradients = jax.grad(loss)(tree.ref(w), x, y);
      return mapValues(w, (weight, name) => weight.sub(gradients[name].mul(LR)));
    };
  };
  const matmul = (w: Weights, x: Untyped, y: Untyped) => {
    tree.dispose(w);
    return { product: np.matmul(x, y) };
  };
  const stepFunctions: Record<string, Untyped> = { ...mapValues(defineModels(jax), createTrainStep), matmul };

  return {
    name: `jax-js ${VERSIONS['@jax-js/jax']}`,
    createRunner(row, { weights: start, x, y }) {
      const step = jax.jit(stepFunctions[row]);
      return async (steps) => {
        const batch = [x, y].map(upload);
        let w = mapValues(start, upload);
        await jax.blockUntilReady([w, batch]);
        const started = performance.now();
        let previousSubmission: Promise<void> | undefined;
        for (let done = 1; done <= steps; done++) {
          w = step(w, ...tree.ref(batch));
          if (done % MAX_QUEUED_STEPS[row] !== 0 || done === steps) continue;
          // Waiting only for the run before this one keeps the device fed.
          const submitted = Object.values(w)[0].ref.blockUntilReady().then(tree.dispose);
          await previousSubmission;
          previousSubmission = submitted;
        }
        await previousSubmission;
        const read = Object.keys(start).map(async (name) => [name, float32(await w[name].data(), start[name].shape)]);
        const weights = Object.fromEntries(await Promise.all(read));
        const ms = performance.now() - started;
        tree.dispose(batch);
        return { ms, weights };
      };
    },
  };
}
