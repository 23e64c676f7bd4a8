import { CoveyError } from '../../shared/errors.js';
import { runDiagnostics } from '../diagnostics.js';
import type { Output } from '../output.js';

export async function run(output: Output): Promise<void> {
  const failed: string[] = [];
  for await (const finding of runDiagnostics()) {
    output.record({ event: 'check', ...finding });
    output.print(`${finding.status.padEnd(7)}${finding.check.padEnd(9)}${finding.detail}`);
    if (finding.status === 'failed') failed.push(finding.check);
  }
  if (failed.length) throw new CoveyError('failed', `These checks failed: ${failed.join(', ')}.`);
}
