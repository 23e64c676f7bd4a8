// Counts calls at the WebGPU API, so that the figures do not rest on the back end's own bookkeeping.

export interface ApiCounts {
  dispatches: number;
  bindGroups: number;
  bufferCopies: number;
  readbackBytes: number;
  /** Calls that wait for the device. Those that overlap count once. */
  waits: number;
}

type WebGpuClasses = Record<
  'GPUComputePassEncoder' | 'GPUCommandEncoder' | 'GPUDevice' | 'GPUQueue' | 'GPUBuffer',
  { prototype: object }
>;

/** Runs `work` while the methods of WebGPU's classes add to the counts that it is given. */
export async function withApiCounts<T>(
  classes: WebGpuClasses,
  work: (counts: Readonly<ApiCounts>) => Promise<T>,
): Promise<T> {
  const counts: ApiCounts = { dispatches: 0, bindGroups: 0, bufferCopies: 0, readbackBytes: 0, waits: 0 };
  const restorers: (() => void)[] = [];
  const observe = (
    name: keyof WebGpuClasses,
    method: string,
    onCall: (result: unknown, args: unknown[], target: unknown) => void,
  ) => {
    const { prototype } = classes[name];
    const original = Reflect.get(prototype, method);
    const define = (value: unknown) => Object.defineProperty(prototype, method, { value });
    define(function (this: unknown, ...args: unknown[]) {
      const result = Reflect.apply(original, this, args);
      onCall(result, args, this);
      return result;
    });
    restorers.push(() => define(original));
  };
  let pendingWaits = 0;
  const countWait = (promise: unknown) => {
    if (pendingWaits === 0) counts.waits++;
    pendingWaits++;
    const settle = () => pendingWaits--;
    (promise as Promise<unknown>).then(settle, settle);
  };

  observe('GPUComputePassEncoder', 'dispatchWorkgroups', () => counts.dispatches++);
  observe('GPUComputePassEncoder', 'dispatchWorkgroupsIndirect', () => counts.dispatches++);
  observe('GPUDevice', 'createBindGroup', () => counts.bindGroups++);
  observe('GPUCommandEncoder', 'copyBufferToBuffer', () => counts.bufferCopies++);
  observe('GPUDevice', 'popErrorScope', countWait);
  observe('GPUQueue', 'onSubmittedWorkDone', countWait);
  observe('GPUBuffer', 'mapAsync', (promise, args, buffer) => {
    const [, offset = 0, size = (buffer as GPUBuffer).size - offset] = args as (number | undefined)[];
    counts.readbackBytes += size;
    countWait(promise);
  });
  try {
    return await work(counts);
  } finally {
    for (const restore of restorers) restore();
  }
}
