import type * as Ort from 'onnxruntime-web';
import type { TensorData } from '../../shared/tensor.js';
import { type Backend, type BackendInfo, lookUp } from '../backend.js';
import { hostBackend } from '../host-backend.js';
import { lowerToOnnx } from './lower.js';

/** The part of ONNX Runtime that its native and Wasm builds share. */
export type OnnxRuntime = Pick<typeof Ort, 'InferenceSession' | 'Tensor'>;

const sessionOptions: Ort.InferenceSession.SessionOptions = {
  // Results depend on the number of threads, so it is fixed. Parallelism comes from running a worker on each core.
  intraOpNumThreads: 1,
  interOpNumThreads: 1,
  // The lowering has shared and fused what it can; further passes only lengthen compilation.
  graphOptimizationLevel: 'disabled',
  logSeverityLevel: 4,
};

/** Runs each step as an ONNX model. Gradients are already part of the graph, so the inference runtime is enough. */
export function cpuBackend(ort: OnnxRuntime, about: Omit<BackendInfo, 'name'>): Backend {
  return hostBackend({ name: 'cpu', ...about }, async (graph) => {
    const model = lowerToOnnx(graph).encode();
    const session = await ort.InferenceSession.create(model.bytes, sessionOptions);
    const ports = model.inputs.map((port) => ({
      port,
      kind: port.split(':', 1)[0],
      name: port.slice(port.indexOf(':') + 1),
    }));
    return {
      async run(variables, inputs, sizes) {
        const feeds: Record<string, Ort.Tensor> = {};
        for (const { port, kind, name } of ports) {
          if (kind === 'size') feeds[port] = new ort.Tensor('int64', BigInt64Array.of(BigInt(sizes[name])), [1]);
          else {
            const { dtype, data, shape } = kind === 'input' ? inputs[name] : lookUp(variables, name);
            feeds[port] = new ort.Tensor(dtype, data, shape);
          }
        }
        const results = await session.run(feeds);
        return (node) => {
          const { dims, data } = results[`node:${node}`];
          return { dtype: graph.nodes[node].dtype, shape: dims, data: data as TensorData };
        };
      },
      release: () => session.release(),
    };
  });
}
