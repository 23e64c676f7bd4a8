import { total } from '../../shared/math.js';
import { arrayTypes, countBytes, type Tensors } from '../../shared/tensor/tensor.js';
import { getOrThrow } from '../backend.js';
import { bindSizes, type Graph } from '../graph/ir.js';
import { type Dim, formatDim, multiplyDims, resolveDim, resolveShape, type Sizes } from '../graph/shape.js';
import type { MappedTensorCache } from '../mapped-tensors.js';
import { assignBuffers } from './buffer-assignment.js';
import type { GpuContext, GpuTensor } from './gpu-context.js';
import { type KernelPlan, planKernels } from './kernel-plan.js';
import type { KernelTuning } from './tuning.js';

export type GpuStore = Map<string, GpuTensor>;

/** The buffers of a program. */
interface ProgramBuffers {
  /** The capacity in elements for each of the program's `#counts`. */
  capacity: number[];
  buffers: GPUBuffer[];
  uniform: GPUBuffer;
  /** The buffer through which outputs are read back, if there are any. */
  staging?: GPUBuffer;
  slots: Map<number, GPUBuffer>;
  bindGroups: WeakMap<GpuStore, GPUBindGroup[]>;
}

const MAX_GROUPS_PER_AXIS = 65535;

/** A compiled graph. After its first run, a run is one submission, with no allocation and no read-back but its outputs. */
export class GpuProgram {
  #memory: ProgramBuffers | undefined;
  /** The distinct element counts of inputs, outputs and temporaries, by their formatted dimension. */
  readonly #counts: Map<string, Dim>;

  private constructor(
    private readonly gpu: GpuContext,
    private readonly graph: Graph,
    private readonly plan: KernelPlan,
    private readonly pipelines: GPUComputePipeline[],
    private readonly mapped: Awaited<ReturnType<MappedTensorCache<GPUBuffer>['acquire']>>,
  ) {
    const ioTypes = [...Object.values(graph.inputs), ...Object.values(graph.outputs).map((node) => graph.nodes[node])];
    const counts = [...plan.temporaries.values(), ...ioTypes.map(({ shape }) => multiplyDims(shape))];
    this.#counts = new Map(counts.map((count) => [formatDim(count), count]));
  }

  static async compile(
    gpu: GpuContext,
    graph: Graph,
    tuning: KernelTuning,
    mapped: MappedTensorCache<GPUBuffer>,
  ): Promise<GpuProgram> {
    const plan = planKernels(graph, tuning);
    const pipelines = await gpu.wait(
      Promise.all(plan.kernels.map(({ source, reads }) => gpu.pipeline(source, reads.length))),
    );
    return new GpuProgram(gpu, graph, plan, pipelines, await mapped.acquire(graph));
  }

  async run(store: GpuStore, inputs: Tensors): Promise<Tensors> {
    const { gpu, graph, plan } = this;
    const sizes = bindSizes(graph, inputs);
    const memory = this.#reserve(sizes);
    const resultBuffer = (node: number) => this.#getBuffer(getOrThrow(plan.results, node), memory, store);

    gpu.upload(memory.uniform, Uint32Array.from([...plan.sizeNames.map((name) => sizes[name]), 0]));
    for (const [id, { op }] of graph.nodes.entries())
      if (op.kind === 'input') gpu.upload(getOrThrow(memory.slots, id), inputs[op.name].data);

    const encoder = gpu.device.createCommandEncoder();
    const pass = encoder.beginComputePass();
    for (const [kernelIndex, bindGroup] of this.#getBindGroups(memory, store).entries()) {
      const groups = plan.kernels[kernelIndex].groups((dim) => resolveDim(dim, sizes));
      const layers = Math.ceil(groups / MAX_GROUPS_PER_AXIS);
      pass.setPipeline(this.pipelines[kernelIndex]);
      pass.setBindGroup(0, bindGroup);
      pass.dispatchWorkgroups(Math.ceil(groups / layers), layers);
      gpu.counters.dispatches++;
    }
    pass.end();
    for (const [name, node] of Object.entries(graph.updates)) {
      const { buffer, spec } = getOrThrow(store, name);
      if (resultBuffer(node) !== buffer) encoder.copyBufferToBuffer(resultBuffer(node), 0, buffer, 0, countBytes(spec));
    }
    if (!memory.staging) {
      await gpu.submit(encoder);
      return {};
    }

    const outputs = Object.entries(graph.outputs);
    const sources = outputs.map(([, node]) => ({
      buffer: resultBuffer(node),
      spec: { dtype: graph.nodes[node].dtype, shape: resolveShape(graph.nodes[node].shape, sizes) },
    }));
    const tensors = await gpu.submitAndRead(encoder, sources, memory.staging);
    return Object.fromEntries(outputs.map(([name], i) => [name, tensors[i]]));
  }

  release(): void {
    this.#free();
    this.mapped.release();
  }

  #free(): void {
    for (const buffer of this.#memory?.buffers ?? []) this.gpu.free(buffer);
    this.#memory = undefined;
  }

  /** Buffers only grow, so a short last batch reuses those of the full ones. */
  #reserve(sizes: Sizes): ProgramBuffers {
    const old = this.#memory;
    const capacity = [...this.#counts.values()].map((count, i) =>
      Math.max(resolveDim(count, sizes), old?.capacity[i] ?? 0),
    );
    if (old && capacity.every((elements, i) => elements === old.capacity[i])) return old;
    this.#free();
    const capacityByCount = new Map([...this.#counts.keys()].map((text, i) => [text, capacity[i]]));
    const getCapacity = (count: Dim) => getOrThrow(capacityByCount, formatDim(count));

    const buffers: GPUBuffer[] = [];
    const allocate: GpuContext['allocate'] = (...args) => {
      const buffer = this.gpu.allocate(...args);
      buffers.push(buffer);
      return buffer;
    };
    try {
      const { bufferOf, lengths } = assignBuffers(this.plan, getCapacity);
      const pool = lengths.map((length) => allocate(length));
      const slots = new Map([...bufferOf].map(([slot, buffer]) => [slot, pool[buffer]]));
      for (const [id, { op, dtype, shape }] of this.graph.nodes.entries()) {
        if (op.kind === 'input') slots.set(id, allocate(getCapacity(multiplyDims(shape))));
        if (op.kind === 'mapped') slots.set(id, getOrThrow(this.mapped.copies, op));
        if (op.kind === 'literal') {
          slots.set(id, allocate(op.values.length));
          this.gpu.upload(getOrThrow(slots, id), new arrayTypes[dtype](op.values));
        }
      }
      const uniform = allocate(this.plan.sizeNames.length + 1, 'uniform');
      const outputs = Object.values(this.graph.outputs).map((node) =>
        getCapacity(multiplyDims(this.graph.nodes[node].shape)),
      );
      const staging = outputs.length > 0 ? allocate(total(outputs), 'staging') : undefined;
      this.#memory = { capacity, buffers, uniform, staging, slots, bindGroups: new WeakMap() };
      return this.#memory;
    } catch (error) {
      for (const buffer of buffers) this.gpu.free(buffer);
      throw error;
    }
  }

  #getBuffer(slot: number, memory: ProgramBuffers, store: GpuStore): GPUBuffer {
    const name = this.plan.variables.get(slot);
    return name === undefined ? getOrThrow(memory.slots, slot) : getOrThrow(store, name).buffer;
  }

  #getBindGroups(memory: ProgramBuffers, store: GpuStore): GPUBindGroup[] {
    const cached = memory.bindGroups.get(store);
    if (cached) return cached;
    const getBuffer = (slot: number) => this.#getBuffer(slot, memory, store);
    const bindGroups = this.plan.kernels.map(({ writes, reads }, kernelIndex) =>
      this.gpu.device.createBindGroup({
        layout: this.pipelines[kernelIndex].getBindGroupLayout(0),
        entries: [memory.uniform, ...[writes, ...reads].map(getBuffer)].map((buffer, binding) => ({
          binding,
          resource: { buffer },
        })),
      }),
    );
    memory.bindGroups.set(store, bindGroups);
    return bindGroups;
  }
}
