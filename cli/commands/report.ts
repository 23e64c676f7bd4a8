import { addBaselineToReport } from '../../server/report/baseline.js';
import type { Output } from '../output.js';

export async function run(output: Output, folder: string, flags: { baseline: string }): Promise<void> {
  const { path, mismatch } = await addBaselineToReport(folder, flags.baseline);
  if (mismatch) output.log(`Warning: The two runs may not have the same test rows, since ${mismatch}.`);
  output.record({ event: 'report', reportPath: path });
  output.print(`Report: ${path}`);
}
