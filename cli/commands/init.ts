import { stat } from 'node:fs/promises';
import { dirname, isAbsolute, relative } from 'node:path';
import { describeTask } from '../../domains/classification/infer-schema.js';
import { applyOverrides, readJobFile } from '../../jobs/node/job-file.js';
import { resolveJob } from '../../jobs/resolve.js';
import { inputError } from '../../shared/errors.js';
import { pluralize } from '../../shared/format.js';
import { describeFileError, writeAtomically } from '../../shared/node/files.js';
import { formatCommentedJob, suggestJob } from '../job-suggestion.js';
import type { Output } from '../output.js';

export async function run(output: Output, data: string, flags: { out: string; label?: string; set?: string[] }) {
  const { out, label, set = [] } = flags;
  if ((await stat(out).catch(() => undefined))?.size)
    throw inputError(`${out} exists. Choose another --out, or delete it.`);
  const toOverride = (key: string, value?: string) => (value === undefined ? [] : [`${key}=${JSON.stringify(value)}`]);
  const { written, locate } = await readJobFile(
    undefined,
    [...toOverride('data.path', data), ...toOverride('data.label', label), ...set],
    'deployment',
  );
  const { job } = await resolveJob({ data: written.data }).catch((error) => {
    throw locate(error);
  });
  const { keys, schema, rows } = await suggestJob(job);

  const path = isAbsolute(data) ? data : relative(dirname(out), data) || '.';
  const heading = `${pluralize(rows, 'training row')}, for ${describeTask(schema)}.\nTry it with: covey simulate ${out}`;
  const text = formatCommentedJob(applyOverrides(keys, [...set, ...toOverride('data.path', path)]), heading);
  await writeAtomically(out, text).catch((error) => {
    throw inputError(`Cannot write ${out}: ${describeFileError(error)}.`);
  });
  output.record({ event: 'initialised', path: out });
  output.print(text);
  output.log(`Wrote ${out}.`);
}
