import type * as Ort from 'onnxruntime-web';
import { total } from '../../shared/math.js';
import { countBytes, type MappedTensor, type TensorData } from '../../shared/tensor/tensor.js';
import { type Backend, type BackendInfo, getOrThrow, type ReadMapped } from '../backend.js';
import { INFERENCE_OPS } from '../graph/fused-ops.js';
import { createHostBackend } from '../host-backend.js';
import { findMappedTensors, MappedTensorCache } from '../mapped-tensors.js';
import { lowerToOnnx, type WeightAccess } from './lower.js';
import { listStoredArrays } from './mapped-matrix.js';
import { maxOpenWeightBytes, widensForDecoding } from './memory-limits.js';
import { countStoredBytes } from './onnx-encode.js';
import { SessionPool, type SessionSource } from './session-pool.js';

/** The part of ONNX Runtime that its native and Wasm builds share. */
export type OnnxRuntime = Pick<typeof Ort, 'InferenceSession' | 'Tensor'>;

const isHalf = ({ encoding }: MappedTensor) => encoding?.name === 'float16' || encoding?.name === 'bfloat16';

function sessionOptions(
  access: WeightAccess,
  files: readonly string[],
  threads: number,
): Ort.InferenceSession.SessionOptions {
  const folders = new Set(files.map((file) => file.replace(/[^\\/]*$/, '')));
  if (folders.size > 1) throw new RangeError('The mapped tensors of a step must lie in one folder');
  const session = {
    ...(files.length > 0 && {
      model_external_initializers_file_folder_path: [...folders][0],
      disable_prepacking: access === 'mapped' ? '1' : '0',
    }),
    // Threads that spin between steps would halve the speed of whatever else shares their cores.
    ...(threads > 1 && { intra_op: { allow_spinning: '0' } }),
  };
  return {
    interOpNumThreads: 1,
    intraOpNumThreads: threads,
    // The lowering has shared and fused what it can; further passes only lengthen compilation. Widening takes constant
    // folding, which is one of the basic passes. Of those, only `DivMulFusion` would round differently.
    graphOptimizationLevel: access === 'widened' ? 'basic' : 'disabled',
    logSeverityLevel: 4,
    // A memory pattern is kept for every combination of sizes, and text has thousands.
    ...(files.length > 0 && { enableMemPattern: false }),
    extra: { session, optimization: { disable_specified_optimizers: 'DivMulFusion' } },
  };
}

/** Reads a mapped tensor's stored arrays, for a runtime that cannot open files. */
function readStoredArrays(ort: OnnxRuntime, readMapped: ReadMapped, tensor: MappedTensor): Promise<Ort.Tensor[]> {
  const views = { float32: Float32Array, int32: Int32Array, uint16: Uint16Array, uint8: Uint8Array };
  return Promise.all(
    listStoredArrays(tensor, true).map(async ({ type, shape, offset }) => {
      const length = countStoredBytes({ type, shape });
      // An odd number of 16-bit values is followed by padding.
      const { data } = await readMapped({ dtype: 'int32', shape: [Math.ceil(length / 4)], file: tensor.file, offset });
      const View = views[type as keyof typeof views];
      const values = new View(data.buffer as ArrayBuffer, data.byteOffset, length / View.BYTES_PER_ELEMENT);
      return new ort.Tensor(type as keyof typeof views, values, shape);
    }),
  );
}

/**
 * Runs each step as an ONNX model. Gradients are already part of the graph, so the inference runtime is enough. A runtime
 * that cannot open files is given `readMapped`, and is then fed mapped tensors like any others. Results depend on the
 * number of `threads`, so it is never left to the runtime.
 */
export function createCpuBackend(
  ort: OnnxRuntime,
  info: Omit<BackendInfo, 'name'>,
  { readMapped, threads: defaultThreads = 1 }: { readMapped?: ReadMapped; threads?: number },
): Backend {
  const fedTensors = readMapped && new MappedTensorCache((tensor) => readStoredArrays(ort, readMapped, tensor));
  const sessions = new SessionPool();

  const backend = createHostBackend({ name: 'cpu', ...info }, async (graph, requestedThreads, memoryBytes) => {
    // The Wasm runtime's threads are fixed when it starts.
    const threads = fedTensors ? defaultThreads : (requestedThreads ?? defaultThreads);
    const mapped = fedTensors ? [] : [...findMappedTensors(graph).values()];
    const files = [...new Set(mapped.map(({ file }) => file))];
    const widenedBytes = total(mapped.filter(isHalf).map(countBytes));

    // Prepacking weights for matrix products costs a copy, and pays off only when each weight meets few rows. So only a
    // decoding step, which is one that writes a key-value cache, prepacks.
    let access: WeightAccess = fedTensors ? 'fed' : 'mapped';
    if (mapped.length > 0 && graph.splices.length > 0) {
      const widens = widenedBytes > 0 && widensForDecoding(widenedBytes, memoryBytes);
      access = widens ? 'widened' : 'packed';
    }

    const model = lowerToOnnx(graph, { access, threads });
    const source: SessionSource = {
      open: () => ort.InferenceSession.create(model.bytes, sessionOptions(access, files, threads)),
      weightBytes:
        total(mapped.flatMap((tensor) => listStoredArrays(tensor, false)).map(countStoredBytes)) +
        (access === 'widened' ? widenedBytes : 0),
      packedFiles: access === 'mapped' ? [] : files,
    };
    const getSession = () => sessions.acquire(source, maxOpenWeightBytes(memoryBytes));
    await getSession();
    const acquired = await fedTensors?.acquire(graph);
    const fedArrays = new Map<string, Ort.Tensor>(
      graph.nodes.flatMap(({ op }, id) =>
        acquired && op.kind === 'mapped'
          ? getOrThrow(acquired.copies, op).map((array, i) => [`mapped:${id}.${i}`, array] as const)
          : [],
      ),
    );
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
          else if (kind === 'mapped') feeds[port] = getOrThrow(fedArrays, port);
          else {
            const { dtype, data, shape } = kind === 'input' ? inputs[name] : getOrThrow(variables, name);
            feeds[port] = new ort.Tensor(dtype, data, shape);
          }
        }
        const results = await (await getSession()).run(feeds);
        return (node) => {
          const { dims, data } = results[`node:${node}`];
          return { dtype: graph.nodes[node].dtype, shape: dims, data: data as TensorData };
        };
      },
      release() {
        acquired?.release();
        return sessions.close(source);
      },
    };
  });
  return { ...backend, fusedOps: INFERENCE_OPS };
}
