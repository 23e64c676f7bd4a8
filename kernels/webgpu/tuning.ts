/**
 * Which variants of the kernels a device runs. Variants add in different orders, so the choice follows from the adapter
 * and never from a timing: one machine must always give the same bits.
 */
export interface KernelTuning {
  /** Whether a product stages its operands in shared memory. */
  readonly usesSharedMemory: boolean;
  /** A product with fewer results than this is cut along its inner axis, to keep the device busy. */
  readonly splitKBelowResults: number;
  /** A long reduction with fewer results than this gives each a whole workgroup. */
  readonly workgroupReduceBelowResults: number;
  /** How many elements each thread of an element-wise kernel computes. */
  readonly elementsPerThread: number;
}

export const tunings = {
  hardware: {
    usesSharedMemory: true,
    splitKBelowResults: 2 ** 16,
    workgroupReduceBelowResults: Infinity,
    elementsPerThread: 1,
  },
  // On a CPU, barriers are expensive, starting a thread costs as much as an element, and a few workgroups fill the
  // cores.
  software: {
    usesSharedMemory: false,
    splitKBelowResults: 2 ** 13,
    workgroupReduceBelowResults: 64,
    elementsPerThread: 16,
  },
} satisfies Record<string, KernelTuning>;

export const describeAdapter = ({ info }: GPUAdapter): string =>
  [info.vendor, info.device, info.description].filter(Boolean).join(', ') || 'unnamed adapter';

/** Whether the "GPU" is a driver that runs on the CPU, and so is far slower than the cpu back end. */
export const isSoftwareAdapter = (adapter: GPUAdapter): boolean =>
  adapter.info.isFallbackAdapter || /llvmpipe|lavapipe|swiftshader|basic.render/i.test(describeAdapter(adapter));

export const chooseTuning = (adapter: GPUAdapter): KernelTuning =>
  tunings[isSoftwareAdapter(adapter) ? 'software' : 'hardware'];
