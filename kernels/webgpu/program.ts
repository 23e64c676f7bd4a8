import { total } from '../../shared/math.js';
import { arrayTypes, countBytes, type TensorSpec, type Tensors, withData } from '../../shared/tensor/tensor.js';
import { getOrThrow } from '../backend.js';
import { bindSizes, type Graph } from '../graph/ir.js';
import { resolveShape, type Sizes } from '../graph/shape.js';
import type { MappedTensorCache } from '../mapped-tensors.js';
import type { BufferRange, CommandQueue } from './command-queue.js';
import { CompiledPlan, type GpuVariable, type GpuVariables } from './compiled-plan.js';
import { planKernels } from './kernel-plan.js';
import type { GpuSession } from './session.js';
import { classifySizes } from './size-class.js';
import type { KernelTuning } from './tuning.js';

/** Makes a buffer for each list of arrays. */
export async function uploadConstants(
  { gpu }: GpuSession,
  contents: readonly (readonly ArrayBufferView[])[],
): Promise<BufferRange[]> {
  const buffers = await gpu.allocate(contents);
  return buffers.map((buffer, i) => ({ buffer, size: total(contents[i].map((part) => part.byteLength)) }));
}

export const toGpuVariable = (buffer: GPUBuffer, spec: TensorSpec): GpuVariable => ({
  buffer,
  size: countBytes(spec),
  spec,
});

/** Copies sets of tensors to the host, all in one transfer. */
export async function readTensors(
  queue: CommandQueue,
  sets: readonly (readonly (readonly [name: string, GpuVariable])[])[],
): Promise<Tensors[]> {
  const contents = await queue.read(sets.flat().map(([, variable]) => variable));
  let next = 0;
  const takeTensor = (spec: TensorSpec) => withData(spec, new arrayTypes[spec.dtype](contents[next++]));
  return sets.map((set) => Object.fromEntries(set.map(([name, { spec }]) => [name, takeTensor(spec)])));
}

/** A graph on the device. Its kernels are chosen and compiled on the first run of each class of sizes. */
export class GpuProgram {
  readonly #plans = new Map<string, CompiledPlan>();

  private constructor(
    private readonly session: GpuSession,
    private readonly graph: Graph,
    private readonly tuning: KernelTuning,
    /** The buffers of mapped and literal nodes. */
    private readonly constants: ReadonlyMap<number, BufferRange>,
    private readonly releaseConstants: () => void,
  ) {}

  static async load(
    session: GpuSession,
    graph: Graph,
    tuning: KernelTuning,
    mappedTensors: MappedTensorCache<BufferRange>,
  ): Promise<GpuProgram> {
    const literals = graph.nodes.flatMap(({ op, dtype }, id) =>
      op.kind === 'literal' ? [{ id, data: new arrayTypes[dtype](op.values) }] : [],
    );
    const mapped = await mappedTensors.acquire(graph);
    const uploaded = await uploadConstants(
      session,
      literals.map(({ data }) => [data]),
    ).catch((error) => {
      mapped.release();
      throw error;
    });
    const constants = new Map(literals.map(({ id }, i) => [id, uploaded[i]]));
    for (const [id, { op }] of graph.nodes.entries())
      if (op.kind === 'mapped') constants.set(id, getOrThrow(mapped.copies, op));
    return new GpuProgram(session, graph, tuning, constants, () => {
      session.queue.free(uploaded.map(({ buffer }) => buffer));
      mapped.release();
    });
  }

  /** Compiles and allocates for one run, which changes no variable. The function that it returns does the run. */
  async prepare(variables: GpuVariables, inputs: Tensors): Promise<() => Promise<Tensors>> {
    const sizes = bindSizes(this.graph, inputs);
    const plan = await this.#getPlan(classifySizes(sizes));
    const binding = await plan.bind(variables, sizes);
    return async () => this.#readOutputs(await plan.enqueue(binding, inputs, sizes), sizes);
  }

  release(): void {
    for (const plan of this.#plans.values()) plan.release();
    this.releaseConstants();
  }

  async #readOutputs(getResult: (node: number) => GPUBuffer, sizes: Sizes): Promise<Tensors> {
    const { queue } = this.session;
    const outputs = Object.entries(this.graph.outputs).map(([name, node]) => {
      const { dtype, shape } = this.graph.nodes[node];
      return [name, toGpuVariable(getResult(node), { dtype, shape: resolveShape(shape, sizes) })] as const;
    });
    if (outputs.length > 0) return (await readTensors(queue, [outputs]))[0];
    await queue.endStep();
    return {};
  }

  async #getPlan(sizeClass: Sizes): Promise<CompiledPlan> {
    const { session, graph, tuning, constants } = this;
    const key = JSON.stringify(sizeClass);
    const plan =
      this.#plans.get(key) ??
      (await CompiledPlan.compile(session, graph, planKernels(graph, tuning, sizeClass), constants));
    this.#plans.set(key, plan);
    return plan;
  }
}
