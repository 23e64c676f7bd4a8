// For tests. WGSL makes an access out of bounds a dynamic error, whose outcome differs by driver and is often harmless,
// so no comparison of results finds it. This rewrites a finished shader so that it reports one.

/** The least offset alignment that every adapter allows, and so the room that each kernel gets for its report. */
export const TRAP_REPORT_BYTES = 256;

export interface TrappedShader {
  readonly source: string;
  /** The array that each check is for. A report is two u32s: 1 plus a position in this list, and the index. */
  readonly arrays: readonly string[];
  /** The bytes in an element of each storage array, by its binding. A binding must be cut to its last element. */
  readonly elementBytes: ReadonlyMap<number, number>;
}

const STORAGE_ARRAY = /@binding\((\d+)\)\s*var<storage[^>]*>\s*(\w+)\s*:\s*array<([^;]+)>\s*;/g;
const FIXED_ARRAY = /var<(?:workgroup|private)>\s*(\w+)\s*:\s*array<[^;]+, ([^,;]+)>\s*;/g;
const LOCAL_ARRAY = /\b(?:var|let) (\w+) = array(?:<[^;]+, ([^,;]+)>)?\(([^;]*)\);/g;
const ENTRY_POINT = /(@compute\s+@workgroup_size\([^)]*\))\s*fn main\(((?:[^()]|\([^()]*\))*)\)/;

/** Each array that a function declares for itself, with its length. */
function findLocalArrays(text: string): [name: string, length: string][] {
  return [...text.matchAll(LOCAL_ARRAY)].map(([, name, declaredLength, elements]) => [
    name,
    `u32(${declaredLength ?? countArguments(elements)})`,
  ]);
}

function countArguments(list: string): number {
  const withoutCalls = list.replace(/\([^()]*\)/g, '');
  return withoutCalls === list ? list.split(',').length : countArguments(withoutCalls);
}

/** Passes each index into one of the arrays through `checkIndex`. Adds their names to `arrays`. */
function checkIndices(text: string, lengths: ReadonlyMap<string, string>, arrays: string[]): string {
  // For each bracket that is open, the text that closes it.
  const closings: string[] = [];
  return text.replace(/([\w.]*)\[|\]/g, (bracket, name?: string) => {
    if (name === undefined) return closings.pop() ?? bracket;
    const length = lengths.get(name);
    closings.push(length ? `), ${length}, ${arrays.push(name)}u)]` : ']');
    return length ? `${bracket}checkIndex(u32(` : bracket;
  });
}

/** Checks every index into an array variable, but not into a vector. The report is bound at `reportBinding`. */
export function addBoundsTrap(source: string, reportBinding: number): TrappedShader {
  const lengths = new Map<string, string>();
  const elementBytes = new Map<number, number>();
  for (const [, binding, name, type] of source.matchAll(STORAGE_ARRAY)) {
    lengths.set(name, `arrayLength(&${name})`);
    elementBytes.set(Number(binding), 4 * Number(/^vec(\d)/.exec(type)?.[1] ?? 1));
  }
  for (const [, name, length] of source.matchAll(FIXED_ARRAY)) lengths.set(name, `u32(${length})`);
  const arrays: string[] = [];
  const checked = source
    .split(/(?=\bfn )/)
    .map((text) => checkIndices(text, new Map([...lengths, ...findLocalArrays(text)]), arrays))
    .join('');

  // A kernel may return early, so a new entry point calls it and then writes the report.
  const [entryPoint, attributes, parameters] = ENTRY_POINT.exec(checked) ?? [];
  if (!entryPoint) throw new RangeError('The shader has no entry point called "main"');
  const plainParameters = parameters.replace(/@builtin\(\w+\)/g, '');
  const trapped = `${checked.replace(entryPoint, `fn kernelMain(${plainParameters})`)}
@group(0) @binding(${reportBinding}) var<storage, read_write> trapReport: vec2u;
var<private> trapped: vec2u;
fn checkIndex(index: u32, count: u32, arrayNumber: u32) -> u32 {
  trapped = select(trapped, vec2u(arrayNumber, index), index >= count);
  return min(index, count - 1u);
}
${attributes} fn main(${parameters}) {
  kernelMain(${plainParameters.match(/\w+(?=\s*:)/g)?.join(', ') ?? ''});
  if (trapped.x != 0u) { trapReport = trapped; }
}`;
  return { source: trapped, arrays, elementBytes };
}

/** Reads the reports of a run's kernels, which lie `TRAP_REPORT_BYTES` apart, and gives the first access out of bounds. */
export function findTrappedAccess(
  reports: ArrayBuffer,
  shaders: readonly TrappedShader[],
): { kernel: number; access: string } | undefined {
  for (const [kernel, { arrays }] of shaders.entries()) {
    const [arrayNumber, index] = new Uint32Array(reports, kernel * TRAP_REPORT_BYTES, 2);
    if (arrayNumber > 0) return { kernel, access: `${arrays[arrayNumber - 1]}[${index}]` };
  }
  return undefined;
}
