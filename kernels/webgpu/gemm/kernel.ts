import { multiplyDims } from '../../graph/shape.js';
import { type KernelBody, u32 } from '../wgsl.js';
import type { GemmPlan } from './plan.js';
import type { GemmProblem } from './problem.js';

/** A workgroup for each tile and part. It writes the results of each of the plan's parts, one part after another. */
export function gemmKernel(problem: GemmProblem, { tile, parts }: GemmPlan): KernelBody {
  const { stack, rows, columns, inner } = problem;
  const { height, width } = tile;
  const body = tile.build(problem);
  return {
    ...body,
    declarations: `${body.declarations ?? ''}
fn store(part: u32, s: u32, row: u32, column: u32, value: f32) {
  if ((row < ${u32(rows)}) & (column < ${u32(columns)})) {
    put(part * ${u32(multiplyDims([stack, rows, columns]))} + ${problem.index}, value);
  }
}`,
    // Workgroups go down the result first, so that those which read the same weights run together and share a cache. A
    // part's span is a multiple of 4, which keeps vector loads aligned.
    main: `
  let tilesDown = (${u32(rows)} + ${height - 1}u) / ${height}u;
  let tiles = tilesDown * ((${u32(columns)} + ${width - 1}u) / ${width}u);
  let part = group / tiles % ${parts}u;
  let s = group / tiles / ${parts}u;
  if (s >= ${u32(stack)}) { return; }
  let top = group % tilesDown * ${height}u;
  let left = group % tiles / tilesDown * ${width}u;
  let span = (${u32(inner)} + ${4 * parts - 1}u) / ${4 * parts}u * 4u;
  let begin = min(part * span, ${u32(inner)});
  let end = min(begin + span, ${u32(inner)});${body.main}`,
    groups: (length) => Math.ceil(length(columns) / width) * Math.ceil(length(rows) / height) * parts * length(stack),
  };
}
