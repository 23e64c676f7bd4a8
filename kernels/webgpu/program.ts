import { total } from '../../shared/records.js';
import { arrayTypes, countOf, type Tensors } from '../../shared/tensor.js';
import { lookUp } from '../backend.js';
import { bindSizes, type Graph } from '../graph/ir.js';
import { type Dim, product, resolveDim, resolveShape, type Sizes, showDim } from '../graph/shape.js';
import type { MappedCopies } from '../mapped.js';
import { assignBuffers } from './buffers.js';
import type { Gpu, Held } from './gpu.js';
import { type Plan, planKernels } from './plan.js';
import type { Tuning } from './tuning.js';

export type GpuStore = Map<string, Held>;

/** The buffers of a program. */
interface Memory {
  /** How many elements there is room for, for each of the program's `#counts`. */
  capacity: number[];
  buffers: GPUBuffer[];
  uniform: GPUBuffer;
  /** Through which the outputs are read, if there are any. */
  staging?: GPUBuffer;
  slots: Map<number, GPUBuffer>;
  bindGroups: WeakMap<GpuStore, GPUBindGroup[]>;
}

const MAX_GROUPS_PER_AXIS = 65535;

/** A compiled graph. After its first run, a run is one submission, with no allocation and no read-back but its outputs. */
export class GpuProgram {
  #memory: Memory | undefined;
  /** The different numbers of elements among inputs, outputs and temporaries, by their text. */
  readonly #counts: Map<string, Dim>;

  private constructor(
    private readonly gpu: Gpu,
    private readonly graph: Graph,
    private readonly plan: Plan,
    private readonly pipelines: GPUComputePipeline[],
    private readonly mapped: Awaited<ReturnType<MappedCopies<GPUBuffer>['acquire']>>,
  ) {
    const given = [...Object.values(graph.inputs), ...Object.values(graph.outputs).map((node) => graph.nodes[node])];
    const counts = [...plan.temporaries.values(), ...given.map(({ shape }) => product(shape))];
    this.#counts = new Map(counts.map((count) => [showDim(count), count]));
  }

  static async compile(gpu: Gpu, graph: Graph, tuning: Tuning, mapped: MappedCopies<GPUBuffer>): Promise<GpuProgram> {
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
    const resultOf = (node: number) => this.#bufferOf(lookUp(plan.results, node), memory, store);

    gpu.upload(memory.uniform, Uint32Array.from([...plan.sizeNames.map((name) => sizes[name]), 0]));
    for (const [id, { op }] of graph.nodes.entries())
      if (op.kind === 'input') gpu.upload(lookUp(memory.slots, id), inputs[op.name].data);

    const encoder = gpu.device.createCommandEncoder();
    const pass = encoder.beginComputePass();
    for (const [turn, bindGroup] of this.#bind(memory, store).entries()) {
      const groups = plan.kernels[turn].groups((dim) => resolveDim(dim, sizes));
      const layers = Math.ceil(groups / MAX_GROUPS_PER_AXIS);
      pass.setPipeline(this.pipelines[turn]);
      pass.setBindGroup(0, bindGroup);
      pass.dispatchWorkgroups(Math.ceil(groups / layers), layers);
      gpu.counters.dispatches++;
    }
    pass.end();
    for (const [name, node] of Object.entries(graph.updates)) {
      const { buffer, spec } = lookUp(store, name);
      if (resultOf(node) !== buffer) encoder.copyBufferToBuffer(resultOf(node), 0, buffer, 0, countOf(spec.shape) * 4);
    }
    if (!memory.staging) {
      await gpu.submit(encoder);
      return {};
    }

    const outputs = Object.entries(graph.outputs);
    const sources = outputs.map(([, node]) => ({
      buffer: resultOf(node),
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
  #reserve(sizes: Sizes): Memory {
    const old = this.#memory;
    const capacity = [...this.#counts.values()].map((count, i) =>
      Math.max(resolveDim(count, sizes), old?.capacity[i] ?? 0),
    );
    if (old && capacity.every((elements, i) => elements === old.capacity[i])) return old;
    this.#free();
    const room = new Map([...this.#counts.keys()].map((text, i) => [text, capacity[i]]));
    const roomFor = (count: Dim) => lookUp(room, showDim(count));

    const buffers: GPUBuffer[] = [];
    const allocate: Gpu['allocate'] = (...args) => buffers[buffers.push(this.gpu.allocate(...args)) - 1];
    try {
      const { bufferOf, lengths } = assignBuffers(this.plan, roomFor);
      const pool = lengths.map((length) => allocate(length));
      const slots = new Map([...bufferOf].map(([slot, buffer]) => [slot, pool[buffer]]));
      for (const [id, { op, dtype, shape }] of this.graph.nodes.entries()) {
        if (op.kind === 'input') slots.set(id, allocate(roomFor(product(shape))));
        if (op.kind === 'mapped') slots.set(id, lookUp(this.mapped.copies, op));
        if (op.kind === 'literal') {
          slots.set(id, allocate(op.values.length));
          this.gpu.upload(lookUp(slots, id), new arrayTypes[dtype](op.values));
        }
      }
      const uniform = allocate(this.plan.sizeNames.length + 1, 'uniform');
      const outputs = Object.values(this.graph.outputs).map((node) => roomFor(product(this.graph.nodes[node].shape)));
      const staging = outputs.length > 0 ? allocate(total(outputs), 'staging') : undefined;
      this.#memory = { capacity, buffers, uniform, staging, slots, bindGroups: new WeakMap() };
      return this.#memory;
    } catch (error) {
      for (const buffer of buffers) this.gpu.free(buffer);
      throw error;
    }
  }

  #bufferOf(slot: number, memory: Memory, store: GpuStore): GPUBuffer {
    const name = this.plan.variables.get(slot);
    return name === undefined ? lookUp(memory.slots, slot) : lookUp(store, name).buffer;
  }

  #bind(memory: Memory, store: GpuStore): GPUBindGroup[] {
    const known = memory.bindGroups.get(store);
    if (known) return known;
    const bufferOf = (slot: number) => this.#bufferOf(slot, memory, store);
    const bindGroups = this.plan.kernels.map(({ writes, reads }, turn) =>
      this.gpu.device.createBindGroup({
        layout: this.pipelines[turn].getBindGroupLayout(0),
        entries: [memory.uniform, ...[writes, ...reads].map(bufferOf)].map((buffer, binding) => ({
          binding,
          resource: { buffer },
        })),
      }),
    );
    memory.bindGroups.set(store, bindGroups);
    return bindGroups;
  }
}
