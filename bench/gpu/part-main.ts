import { getErrorMessage } from '../../shared/errors.js';
import { type Part, runPart } from './parts.js';
import type { Findings } from './report.js';

const [label, part] = JSON.parse(process.argv[2]) as [string, Part];
const send = (findings: Findings) => new Promise((resolve) => process.send?.(findings, undefined, undefined, resolve));

try {
  for await (const findings of runPart(part)) await send(findings);
} catch (error) {
  await send({ errors: { [label]: getErrorMessage(error) } });
}
// Dawn keeps the process alive while any device is open.
process.exit(0);
