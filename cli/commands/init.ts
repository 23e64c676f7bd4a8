import { stat } from 'node:fs/promises';
import { dirname, isAbsolute, relative } from 'node:path';
import { checkJob } from '../../methods/registry.js';
import { inputError } from '../../shared/errors.js';
import { fileProblem, writeAtomically } from '../../shared/node/files.js';
import { counted } from '../../shared/words.js';
import { readJobFile, withOverrides } from '../../simulations/job-file.js';
import { commented, starterFor } from '../../simulations/starter.js';
import type { Output } from '../output.js';
import { taskOf } from '../summary.js';

export async function run(output: Output, data: string, flags: { out: string; label?: string; set?: string[] }) {
  const { out, label, set = [] } = flags;
  if ((await stat(out).catch(() => undefined))?.size)
    throw inputError(`${out} exists. Choose another --out, or delete it.`);
  const setting = (key: string, value?: string) => (value === undefined ? [] : [`${key}=${JSON.stringify(value)}`]);
  const { written, locate } = await readJobFile(
    undefined,
    [...setting('data.path', data), ...setting('data.label', label), ...set],
    'deployment',
  );
  const { job } = await checkJob({ data: written.data }).catch((error) => {
    throw locate(error);
  });
  const { keys, schema, rows } = await starterFor(job);

  const path = isAbsolute(data) ? data : relative(dirname(out), data) || '.';
  const heading = `${counted(rows, 'training row')}, for ${taskOf(schema)}.\nTry it with: covey simulate ${out}`;
  const text = commented(withOverrides(keys, [...set, ...setting('data.path', path)]), heading);
  await writeAtomically(out, text).catch((error) => {
    throw inputError(`Cannot write ${out}: ${fileProblem(error)}.`);
  });
  output.record({ event: 'initialised', path: out });
  output.say(text);
  output.note(`Wrote ${out}.`);
}
