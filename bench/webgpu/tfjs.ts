import { CoveyError } from '../../shared/errors.js';
import { range } from '../../shared/math.js';
import { mapValues } from '../../shared/objects.js';
import { float32, type HostTensor } from '../../shared/tensor/tensor.js';
import { LR } from '../workloads.js';
import { GPT, type WebGpuBaseline } from './baseline.js';
import { loadPackages, type Untyped, VERSIONS } from './packages.js';

type Weights = Record<string, Untyped>;

/** With the fused ops that its layers use. Images and filters are channels-last, which is its own layout. */
function defineModels(tf: Untyped) {
  const mlp = (w: Weights, input: Untyped) => {
    const dense = (name: string, a: Untyped, activation: string) =>
      tf.fused.matMul({ a, b: w[`${name}.weight`], transposeB: true, bias: w[`${name}.bias`], activation });
    return dense('fc3', dense('fc2', dense('fc1', input, 'relu'), 'relu'), 'linear');
  };
  const lenet = (w: Weights, images: Untyped) => {
    const convBlock = (name: string, x: Untyped, activation: string) => {
      const filter = w[`${name}.weight`];
      const bias = w[`${name}.bias`];
      return tf.maxPool(tf.fused.conv2d({ x, filter, bias, strides: 1, pad: 'valid', activation }), 2, 2, 'valid');
    };
    const features = tf.transpose(convBlock('conv2', convBlock('conv1', images, 'relu'), 'linear'), [0, 3, 1, 2]);
    return mlp(w, tf.relu(tf.reshape(features, [images.shape[0], -1])));
  };
  const gelu = (x: Untyped) => {
    const coefficient = 2 * Math.sqrt(2 / Math.PI);
    return tf.mul(x, tf.sigmoid(tf.mul(x, tf.add(tf.mul(tf.square(x), 0.044715 * coefficient), coefficient))));
  };
  const gpt = (w: Weights, tokens: Untyped) => {
    const getWeight = (name: string) => w[`transformer.${name}`];
    const dense = (name: string, a: Untyped) =>
      tf.fused.matMul({ a, b: getWeight(`${name}.weight`), bias: getWeight(`${name}.bias`) });
    const norm = (name: string, x: Untyped) => {
      const centred = tf.sub(x, tf.mean(x, -1, true));
      const scale = tf.rsqrt(tf.add(tf.mean(tf.square(centred), -1, true), GPT.epsilon));
      return tf.add(tf.mul(tf.mul(centred, scale), getWeight(`${name}.weight`)), getWeight(`${name}.bias`));
    };
    const [rows, time] = tokens.shape;
    const positions = tf.range(0, time);
    const causalMask = tf.mul(tf.cast(tf.greater(positions, tf.reshape(positions, [time, 1])), 'float32'), -1e30);
    const splitHeads = (x: Untyped) => tf.transpose(tf.reshape(x, [rows, time, GPT.heads, -1]), [0, 2, 1, 3]);
    const embedded = tf.reshape(tf.gather(getWeight('wte.weight'), tf.reshape(tokens, [-1])), [rows, time, -1]);
    let x = tf.reshape(tf.add(embedded, getWeight('wpe.weight')), [rows * time, -1]);
    for (const block of range(GPT.layers).map((layer) => `h.${layer}`)) {
      const parts = tf.split(dense(`${block}.attn.c_attn`, norm(`${block}.ln_1`, x)), 3, 1);
      const [queries, keys, values] = parts.map(splitHeads);
      const scores = tf.matMul(tf.mul(queries, queries.shape[3] ** -0.5), keys, false, true);
      const attended = tf.transpose(tf.matMul(tf.softmax(tf.add(scores, causalMask)), values), [0, 2, 1, 3]);
      x = tf.add(x, dense(`${block}.attn.c_proj`, tf.reshape(attended, x.shape)));
      x = tf.add(x, dense(`${block}.mlp.c_proj`, gelu(dense(`${block}.mlp.c_fc`, norm(`${block}.ln_2`, x)))));
    }
    return tf.matMul(norm('ln_f', x), getWeight('wte.weight'), false, true);
  };
  return { mlp, lenet, gpt };
}

/** TensorFlow.js in production mode, with each step in a `tidy`. */
export async function openTfjsBaseline(): Promise<WebGpuBaseline> {
  const [tf] = await loadPackages('@tensorflow/tfjs', '@tensorflow/tfjs-backend-webgpu');
  tf.enableProdMode();
  if (!(await tf.setBackend('webgpu'))) throw new CoveyError('failed', 'TensorFlow.js could not open WebGPU.');
  const upload = ({ data, shape, dtype }: HostTensor) => tf.tensor(data, shape, dtype);
  const reorder = (tensor: Untyped, order: number[]) => (tensor.rank === 4 ? tf.transpose(tensor, order) : tensor);
  const optimizer = tf.train.sgd(LR);

  const createTrainStep = (model: (w: Weights, x: Untyped) => Untyped) => (w: Weights, x: Untyped, y: Untyped) => {
    const loss = () => {
      const logits = model(w, x);
      return tf.losses.softmaxCrossEntropy(tf.oneHot(tf.reshape(y, [-1]), logits.shape[1]), logits);
    };
    optimizer.minimize(loss, false, Object.values(w));
  };
  const matmul = (w: Weights, x: Untyped, y: Untyped) => w.product.assign(tf.matMul(x, y));
  const stepFunctions: Record<string, Untyped> = { ...mapValues(defineModels(tf), createTrainStep), matmul };

  return {
    name: `TensorFlow.js ${VERSIONS['@tensorflow/tfjs']}`,
    createRunner:
      (row, { weights: start, x, y }) =>
      async (steps) => {
        const batch = tf.tidy(() => [x, y].map((tensor) => reorder(upload(tensor), [0, 2, 3, 1])));
        const w = mapValues(start, (tensor) => tf.tidy(() => tf.variable(reorder(upload(tensor), [2, 3, 1, 0]))));
        try {
          for (const tensor of [...batch, ...Object.values(w)]) tf.backend().uploadToGPU(tensor.dataId);
          const started = performance.now();
          for (let i = 0; i < steps; i++) tf.tidy(() => void stepFunctions[row](w, batch[0], batch[1]));
          const finalWeights = tf.tidy(() => mapValues(w, (variable) => tf.clone(reorder(variable, [3, 2, 0, 1]))));
          const read = Object.keys(w).map(async (name) => [
            name,
            float32(await finalWeights[name].data(), start[name].shape),
          ]);
          const weights = Object.fromEntries(await Promise.all(read));
          const ms = performance.now() - started;
          tf.dispose(finalWeights);
          return { ms, weights };
        } finally {
          tf.dispose([batch, w]);
        }
      },
  };
}
