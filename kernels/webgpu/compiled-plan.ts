import { CoveyError } from '../../shared/errors.js';
import { total } from '../../shared/math.js';
import { countBytes, type TensorSpec, type Tensors } from '../../shared/tensor/tensor.js';
import { getOrThrow } from '../backend.js';
import type { Graph } from '../graph/ir.js';
import { type Dim, formatDim, multiplyDims, resolveDim, type Sizes } from '../graph/shape.js';
import { addBoundsTrap, findTrappedAccess, TRAP_REPORT_BYTES, type TrappedShader } from './bounds-trap.js';
import { assignBuffers } from './buffer-assignment.js';
import type { Lease } from './buffer-pool.js';
import type { BufferRange } from './command-queue.js';
import { alignBytes } from './gpu-context.js';
import type { KernelPlan } from './kernel-plan.js';
import { describeNodes, estimateWork } from './kernel-work.js';
import type { GpuSession } from './session.js';
import type { Kernel } from './shader.js';

/** Both dtypes have this size. */
const ELEMENT_BYTES = 4;

export interface GpuVariable extends BufferRange {
  readonly spec: TensorSpec;
}

/** Bind groups are cached by this object, so a variable that gets a new buffer needs a new map. */
export type GpuVariables = ReadonlyMap<string, GpuVariable>;

/** Buffers for all of a plan's slots, and the bind groups that name them. */
export interface Binding {
  /** How many elements there is room for, by formatted dimension. */
  readonly capacities: ReadonlyMap<string, number>;
  readonly variables: GpuVariables;
  readonly lease: Lease;
  readonly slots: ReadonlyMap<number, BufferRange>;
  readonly bindGroups: readonly GPUBindGroup[];
}

/** The slots that a kernel binds after the uniform, in order. */
const listBoundSlots = ({ writes, reads }: Kernel) => [...writes, ...reads];

/** A plan with its pipelines. Once it is bound to a store's variables, a run allocates nothing and does not wait. */
export class CompiledPlan {
  readonly #bindings = new WeakMap<GpuVariables, Binding>();
  readonly #inputs: readonly { readonly slot: number; readonly name: string; readonly count: Dim }[];
  /** The distinct element counts of inputs and temporaries, by formatted dimension. */
  readonly #counts: Map<string, Dim>;
  #latestGrids: { sizes: string; grids: { workgroups: number; work: number }[] } | undefined;

  private constructor(
    private readonly session: GpuSession,
    private readonly graph: Graph,
    private readonly plan: KernelPlan,
    private readonly constants: ReadonlyMap<number, BufferRange>,
    private readonly pipelines: readonly GPUComputePipeline[],
    private readonly uniform: GPUBuffer,
    private readonly trap?: { shaders: readonly TrappedShader[]; reports: GPUBuffer },
  ) {
    this.#inputs = graph.nodes.flatMap(({ op, shape }, slot) =>
      op.kind === 'input' ? [{ slot, name: op.name, count: multiplyDims(shape) }] : [],
    );
    const counts = [...plan.temporaries.values(), ...this.#inputs.map(({ count }) => count)];
    this.#counts = new Map(counts.map((count) => [formatDim(count), count]));
  }

  /** `constants` has the buffers of the graph's mapped and literal nodes. */
  static async compile(
    session: GpuSession,
    graph: Graph,
    plan: KernelPlan,
    constants: ReadonlyMap<number, BufferRange>,
  ): Promise<CompiledPlan> {
    const { gpu, trapsBounds } = session;
    const shaders = trapsBounds
      ? plan.kernels.map((kernel) => addBoundsTrap(kernel.source, 1 + listBoundSlots(kernel).length))
      : undefined;
    const compiling = plan.kernels.map((kernel, i) => {
      const bindings: GPUBufferBindingType[] = [
        'uniform',
        ...kernel.writes.map(() => 'storage' as const),
        ...kernel.reads.map(() => 'read-only-storage' as const),
      ];
      return shaders
        ? gpu.getPipeline(shaders[i].source, [...bindings, 'storage'])
        : gpu.getPipeline(kernel.source, bindings);
    });
    const pipelines = await gpu.wait(Promise.all(compiling));
    const [uniform] = await gpu.allocate([ELEMENT_BYTES * (plan.sizeNames.length + 1)], 'uniform');
    const trap = shaders && { shaders, reports: (await gpu.allocate([shaders.length * TRAP_REPORT_BYTES]))[0] };
    return new CompiledPlan(session, graph, plan, constants, pipelines, uniform, trap);
  }

  /** Finds buffers for one run. Within a task they only grow, so a short last batch reuses the full ones' bind groups. */
  async bind(variables: GpuVariables, sizes: Sizes): Promise<Binding> {
    // The trap takes each array's length from its binding, which must therefore be exact.
    const old = this.trap ? undefined : this.#bindings.get(variables);
    const capacities = new Map(
      [...this.#counts].map(([name, count]) => [
        name,
        Math.max(resolveDim(count, sizes), old?.capacities.get(name) ?? 0),
      ]),
    );
    const fits = old && [...capacities].every(([name, capacity]) => capacity === old.capacities.get(name));
    if (fits && this.session.pool.renew(old.lease)) return old;

    const { lease, slots } = await this.#leaseSlots((count) => getOrThrow(capacities, formatDim(count)));
    for (const [slot, name] of this.plan.variables) slots.set(slot, getOrThrow(variables, name));
    const bindGroups = await this.session.gpu.runChecked(() =>
      this.plan.kernels.map((_, kernelIndex) => this.#createBindGroup(kernelIndex, slots)),
    );
    const binding = { capacities, variables, lease, slots, bindGroups };
    this.#bindings.set(variables, binding);
    return binding;
  }

  /** Queues one step. Returns a function from a result node to its buffer, which holds it until any program runs again. */
  async enqueue(
    { slots, bindGroups, variables }: Binding,
    inputs: Tensors,
    sizes: Sizes,
  ): Promise<(node: number) => GPUBuffer> {
    const { graph, plan, pipelines } = this;
    const { queue, timer } = this.session;
    const getResult = (node: number) => getOrThrow(slots, getOrThrow(plan.results, node)).buffer;

    const sizeValues = plan.sizeNames.map((name) => sizes[name]);
    if (sizeValues.length > 0) queue.upload(this.uniform, Uint32Array.from(sizeValues));
    for (const { slot, name } of this.#inputs) queue.upload(getOrThrow(slots, slot).buffer, inputs[name].data);

    const dispatches = this.#getGrids(sizes).map((grid, i) => ({
      ...grid,
      pipeline: pipelines[i],
      bindGroup: bindGroups[i],
    }));
    if (timer) await timer.dispatchAll(dispatches, this.#describeKernels(sizes));
    else for (const dispatch of dispatches) queue.dispatch(dispatch);

    for (const [name, node] of Object.entries(graph.updates)) {
      const { buffer, spec } = getOrThrow(variables, name);
      if (getResult(node) !== buffer) queue.copy(getResult(node), 0, buffer, 0, countBytes(spec));
    }
    await this.#throwIfTrapped(sizes);
    return getResult;
  }

  release(): void {
    this.session.queue.free(this.trap ? [this.uniform, this.trap.reports] : [this.uniform]);
  }

  #getGrids(sizes: Sizes) {
    const key = JSON.stringify(sizes);
    if (this.#latestGrids?.sizes === key) return this.#latestGrids.grids;
    const grids = this.plan.kernels.map((kernel) => ({
      workgroups: kernel.groups((dim) => resolveDim(dim, sizes)),
      work: total(kernel.nodes.map((node) => estimateWork(this.graph, node, sizes))),
    }));
    this.#latestGrids = { sizes: key, grids };
    return grids;
  }

  #describeKernels(sizes: Sizes): string[] {
    return this.plan.kernels.map(({ nodes }) => describeNodes(this.graph, nodes, sizes));
  }

  async #leaseSlots(getCapacity: (count: Dim) => number) {
    const { bufferOf, lengths } = assignBuffers(this.plan, getCapacity);
    const counts = new Map(this.plan.temporaries);
    for (const { slot, count } of this.#inputs) {
      counts.set(slot, count);
      bufferOf.set(slot, lengths.length);
      lengths.push(getCapacity(count));
    }
    const lease = await this.session.pool.lease(lengths.map((length) => length * ELEMENT_BYTES));
    const slots = new Map(this.constants);
    for (const [slot, count] of counts)
      slots.set(slot, { buffer: lease.buffers[getOrThrow(bufferOf, slot)], size: getCapacity(count) * ELEMENT_BYTES });
    return { lease, slots };
  }

  #createBindGroup(kernelIndex: number, slots: ReadonlyMap<number, BufferRange>): GPUBindGroup {
    const { trap } = this;
    const resources: GPUBufferBinding[] = [{ buffer: this.uniform }];
    for (const slot of listBoundSlots(this.plan.kernels[kernelIndex])) {
      const { buffer, size } = getOrThrow(slots, slot);
      resources.push({ buffer, size: alignBytes(size, trap?.shaders[kernelIndex].elementBytes.get(resources.length)) });
    }
    if (trap)
      resources.push({ buffer: trap.reports, offset: kernelIndex * TRAP_REPORT_BYTES, size: TRAP_REPORT_BYTES });
    return this.session.gpu.device.createBindGroup({
      layout: this.pipelines[kernelIndex].getBindGroupLayout(0),
      entries: resources.map((resource, binding) => ({ binding, resource })),
    });
  }

  async #throwIfTrapped(sizes: Sizes): Promise<void> {
    if (!this.trap) return;
    const { queue } = this.session;
    const { shaders, reports } = this.trap;
    const [bytes] = await queue.read([{ buffer: reports, size: reports.size }]);
    const trapped = findTrappedAccess(bytes, shaders);
    if (!trapped) return;
    queue.getEncoder().clearBuffer(reports);
    const kernel = this.#describeKernels(sizes)[trapped.kernel];
    throw new CoveyError('failed', `A kernel for ${kernel} went out of bounds, at ${trapped.access}.`);
  }
}
