import type * as Ort from 'onnxruntime-web';
import type { TensorData } from '../../shared/tensor/tensor.js';
import { type Backend, type BackendInfo, getOrThrow, type ReadMapped } from '../backend.js';
import type { Graph, OpOf } from '../graph/ir.js';
import { createHostBackend } from '../host-backend.js';
import { findMappedTensors, MappedTensorCache, readExpanded } from '../mapped-tensors.js';
import { lowerToOnnx } from './lower.js';

/** The part of ONNX Runtime that its native and Wasm builds share. */
export type OnnxRuntime = Pick<typeof Ort, 'InferenceSession' | 'Tensor'>;

const sessionOptions: Ort.InferenceSession.SessionOptions = {
  interOpNumThreads: 1,
  // The lowering has shared and fused what it can; further passes only lengthen compilation.
  graphOptimizationLevel: 'disabled',
  logSeverityLevel: 4,
};

/**
 * Session options for reading mapped tensors straight from their files. Prepacking them for matrix products costs a
 * copy, and pays off only when each weight meets few rows. So only a decoding step, which is one that writes a
 * key-value cache, prepacks.
 */
function mappingOptions(graph: Graph, files: readonly string[]): Ort.InferenceSession.SessionOptions {
  const folders = new Set(files.map((file) => file.replace(/[^\\/]*$/, '')));
  if (folders.size > 1) throw new RangeError('The mapped tensors of a step must lie in one folder');
  const session = {
    model_external_initializers_file_folder_path: [...folders][0],
    disable_prepacking: graph.splices.length > 0 ? '0' : '1',
  };
  // A memory pattern is kept for every combination of sizes, and text has thousands.
  return { enableMemPattern: false, extra: { session } };
}

/**
 * Runs each step as an ONNX model. Gradients are already part of the graph, so the inference runtime is enough. A runtime
 * that cannot open files is given `readMapped`, and is then fed mapped tensors like any others. Results depend on the
 * number of `threads`, so it is never left to the runtime.
 */
export function createCpuBackend(
  ort: OnnxRuntime,
  info: Omit<BackendInfo, 'name'>,
  { readMapped, threads = 1 }: { readMapped?: ReadMapped; threads?: number },
): Backend {
  const mapped = readMapped && new MappedTensorCache((tensor) => readExpanded(readMapped, tensor));
  /** Only one session at a time may hold a prepacked copy of a file. By file, the function that closes that session. */
  const closePackedSession = new Map<string, () => Promise<void>>();

  return createHostBackend({ name: 'cpu', ...info }, async (graph) => {
    const files = mapped ? [] : [...new Set([...findMappedTensors(graph).values()].map(({ file }) => file))];
    const model = lowerToOnnx(graph, { external: !mapped, threads }).encode();
    let session: Ort.InferenceSession | undefined;
    const close = async () => {
      await session?.release();
      session = undefined;
    };
    const open = async () => {
      if (graph.splices.length > 0) {
        for (const file of files) {
          await closePackedSession.get(file)?.();
          closePackedSession.set(file, close);
        }
      }
      const mapping = files.length > 0 ? mappingOptions(graph, files) : {};
      // Threads that spin between steps would halve the speed of whatever else shares their cores.
      const config = {
        ...(mapping.extra?.session as object),
        ...(threads > 1 && { intra_op: { allow_spinning: '0' } }),
      };
      const options = { ...sessionOptions, ...mapping, intraOpNumThreads: threads, extra: { session: config } };
      return ort.InferenceSession.create(model.bytes, options);
    };
    session = await open();
    const acquired = await mapped?.acquire(graph);
    const ports = model.inputs.map((port) => ({
      port,
      kind: port.split(':', 1)[0],
      name: port.slice(port.indexOf(':') + 1),
    }));
    return {
      async run(variables, inputs, sizes) {
        const resolveFeed = (kind: string, name: string) => {
          if (kind === 'input') return inputs[name];
          if (acquired && kind === 'mapped')
            return getOrThrow(acquired.copies, graph.nodes[Number(name)].op as OpOf<'mapped'>);
          return getOrThrow(variables, name);
        };
        const feeds: Record<string, Ort.Tensor> = {};
        for (const { port, kind, name } of ports) {
          if (kind === 'size') feeds[port] = new ort.Tensor('int64', BigInt64Array.of(BigInt(sizes[name])), [1]);
          else {
            const { dtype, data, shape } = resolveFeed(kind, name);
            feeds[port] = new ort.Tensor(dtype, data, shape);
          }
        }
        session ??= await open();
        const results = await session.run(feeds);
        return (node) => {
          const { dims, data } = results[`node:${node}`];
          return { dtype: graph.nodes[node].dtype, shape: dims, data: data as TensorData };
        };
      },
      release() {
        acquired?.release();
        return close();
      },
    };
  });
}
