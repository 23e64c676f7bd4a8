/** The sizes of one subgroup matrix product, as the adapter lists them. */
export interface SubgroupMatrixShape {
  readonly rows: number;
  readonly columns: number;
  readonly inner: number;
  /** The adapter's largest subgroup, which bounds how few of them a workgroup has. */
  readonly maxSubgroupSize: number;
}

export interface MatmulTuning {
  /** The side of the largest tile of results that a workgroup computes. */
  readonly maxTile: 64 | 128;
  /** The type in which a tile's operands are staged. Only subgroup matrices also multiply in it. Sums are always f32. */
  readonly operandType: 'f32' | 'f16';
  /** If set, large tiles are computed with subgroup matrices. */
  readonly subgroupMatrix?: SubgroupMatrixShape;
}

/**
 * Which variants of the kernels a device runs, as plain data. Variants add in different orders, so a run that must keep
 * its bits must keep its tuning.
 */
export interface KernelTuning {
  /** Whether barriers are cheap. If not, threads work alone wherever they can, and `matmul` has no effect. */
  readonly usesSharedMemory: boolean;
  /** How many workgroups keep the device busy. A kernel that would have fewer cuts its work into smaller pieces. */
  readonly targetWorkgroups: number;
  /** How many elements each thread of an element-wise kernel computes. */
  readonly elementsPerThread: number;
  /** For matrix products and convolutions. */
  readonly matmul: MatmulTuning;
  /** How the threads of a workgroup combine their values, in reductions, softmax and matrix-vector products. */
  readonly reduction: 'tree' | 'subgroups';
}

const PORTABLE = { matmul: { maxTile: 64, operandType: 'f32' }, reduction: 'tree' } as const;

/** Neither needs an optional feature. */
export const tunings = {
  hardware: { ...PORTABLE, usesSharedMemory: true, targetWorkgroups: 128, elementsPerThread: 1 },
  // On a CPU, barriers are expensive, starting a thread costs as much as an element, and a few workgroups fill the
  // cores.
  software: { ...PORTABLE, usesSharedMemory: false, targetWorkgroups: 8, elementsPerThread: 16 },
} satisfies Record<string, KernelTuning>;

export const describeAdapter = ({ info }: GPUAdapter): string =>
  [info.vendor, info.device, info.description].filter(Boolean).join(', ') || 'unnamed adapter';

/** Whether the "GPU" is a driver that runs on the CPU, and so is far slower than the cpu back end. */
export const isSoftwareAdapter = (adapter: GPUAdapter): boolean =>
  adapter.info.isFallbackAdapter || /llvmpipe|lavapipe|swiftshader|basic.render/i.test(describeAdapter(adapter));

/** Kernels that share a field of the tuning, and whose variant is chosen apart from the other families'. */
export type KernelFamily = 'matmul' | 'reduction';

export interface KernelVariant {
  readonly family: KernelFamily;
  readonly name: string;
  /** Set for the one variant of each family that `tunings` has. */
  readonly portable: boolean;
  /** To spread over `tunings.hardware`. */
  readonly settings: Partial<Pick<KernelTuning, KernelFamily>>;
}

/** Not yet in the standard. Dawn lists it only with the `allow_unsafe_apis` toggle. */
const SUBGROUP_MATRIX_FEATURE = 'chromium-experimental-subgroup-matrix' as GPUFeatureName;

/** The features that a device must have been requested with. */
export function getRequiredFeatures({ matmul, reduction }: KernelTuning): GPUFeatureName[] {
  const features: GPUFeatureName[] = [];
  if (matmul.operandType === 'f16') features.push('shader-f16');
  if (matmul.subgroupMatrix || reduction === 'subgroups') features.push('subgroups');
  if (matmul.subgroupMatrix) features.push(SUBGROUP_MATRIX_FEATURE);
  return features;
}

interface SubgroupMatrixConfig {
  readonly componentType: string;
  readonly resultComponentType: string;
  readonly M: number;
  readonly N: number;
  readonly K: number;
}

/** The largest of the adapter's subgroup matrices that has f32 sums and fits our tile. */
function findSubgroupMatrix({ info }: GPUAdapter, operandType: string): SubgroupMatrixShape | undefined {
  const { subgroupMatrixConfigs = [], subgroupMaxSize } = info as GPUAdapterInfo & {
    subgroupMatrixConfigs?: Iterable<SubgroupMatrixConfig>;
  };
  const [best] = [...subgroupMatrixConfigs]
    .filter(({ componentType, resultComponentType }) => componentType === operandType && resultComponentType === 'f32')
    .filter(({ M, N, K }) => [M, N, K].every((side) => side === 8 || side === 16))
    .sort((a, b) => b.M * b.N * b.K - a.M * a.N * a.K);
  // The tile takes at least four subgroups, and WebGPU guarantees only 256 threads to a workgroup.
  if (!best || !subgroupMaxSize || subgroupMaxSize > 64) return undefined;
  return { rows: best.M, columns: best.N, inner: best.K, maxSubgroupSize: subgroupMaxSize };
}

/** Our subgroup kernels need a built-in that browsers added later than the feature itself. Dawn in Node has it. */
const hasSubgroupId = () => globalThis.navigator?.gpu?.wgslLanguageFeatures.has('subgroup_id') ?? true;

const supportsFeature = ({ features }: GPUAdapter, feature: GPUFeatureName) =>
  features.has(feature) && (feature !== 'subgroups' || hasSubgroupId());

/**
 * The variants that an adapter can run, with each family's portable one first. Those that round their operands to f16
 * are listed only if `float16` is set.
 */
export function listVariants(adapter: GPUAdapter, { float16 = false } = {}): KernelVariant[] {
  const matmul = (name: string, tuning: MatmulTuning): KernelVariant => ({
    family: 'matmul',
    name,
    portable: tuning === PORTABLE.matmul,
    settings: { matmul: tuning },
  });
  const reduction = (name: KernelTuning['reduction']): KernelVariant => ({
    family: 'reduction',
    name,
    portable: name === PORTABLE.reduction,
    settings: { reduction: name },
  });
  const variants = [matmul('tile64', PORTABLE.matmul), matmul('tile128', { maxTile: 128, operandType: 'f32' })];
  if (float16) variants.push(matmul('tile128-f16', { maxTile: 128, operandType: 'f16' }));
  for (const operandType of float16 ? (['f32', 'f16'] as const) : (['f32'] as const)) {
    const subgroupMatrix = findSubgroupMatrix(adapter, operandType);
    if (subgroupMatrix)
      variants.push(matmul(`subgroup-matrix-${operandType}`, { maxTile: 64, operandType, subgroupMatrix }));
  }
  variants.push(reduction('tree'), reduction('subgroups'));
  return variants.filter(({ settings }) =>
    getRequiredFeatures({ ...tunings.hardware, ...settings }).every((feature) => supportsFeature(adapter, feature)),
  );
}
