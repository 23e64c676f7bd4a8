import { existsSync } from 'node:fs';
import { stat } from 'node:fs/promises';
import { dirname, isAbsolute, relative } from 'node:path';
import { parseSourceUrl } from '../../datasets/data-source.js';
import { findObjective } from '../../datasets/objectives/index.js';
import { describeTask } from '../../domains/classification/infer-schema.js';
import { applyOverrides, readJobFile } from '../../jobs/node/job-file.js';
import { loadPlugins } from '../../jobs/node/plugins.js';
import { identifyEncoder } from '../../jobs/node/resolve.js';
import { PluginRegistry } from '../../jobs/plugin-registry.js';
import { readSourceUrl } from '../../jobs/read-source-url.js';
import { resolveJob } from '../../jobs/resolve.js';
import { inputError } from '../../shared/errors.js';
import { pluralize } from '../../shared/format.js';
import { describeFileError, writeAtomically } from '../../shared/node/files.js';
import { isRecord } from '../../shared/objects.js';
import { toPrintableLine } from '../../shared/printable.js';
import { listSampleValues } from '../column-suggestion.js';
import { adaptToDpSgd } from '../dp-sgd-job-suggestion.js';
import { adaptToEncoder, ENCODER_COMMENTS } from '../encoder-job-suggestion.js';
import { formatCommentedJob, suggestJob } from '../job-suggestion.js';
import { suggestLanguageJob } from '../language-job-suggestion.js';
import type { Output } from '../output.js';
import { suggestRankingJob } from '../ranking-job-suggestion.js';
import { adaptToPredictor, PREDICTOR_COMMENTS, suitsTrees, TREES_OFFER } from '../table-method-suggestion.js';

interface InitFlags {
  out: string;
  label?: string;
  set?: string[];
  plugin?: string[];
}

export async function run(output: Output, data: string, flags: InitFlags) {
  const { out, label, set = [], plugin = [] } = flags;
  if ((await stat(out).catch(() => undefined))?.size)
    throw inputError(`${out} exists. Choose another --out, or delete it.`);
  const toOverride = (key: string, value?: string) => (value === undefined ? [] : [`${key}=${JSON.stringify(value)}`]);
  const { written, locate } = await readJobFile(
    undefined,
    [...toOverride('data.path', data), ...toOverride('data.label', label), ...set],
    'deployment',
  );
  // This method takes any data, which the default one does not.
  const { job } = await resolveJob({ method: 'stats', data: written.data }).catch((error) => {
    throw locate(error);
  });
  const plugins = await loadPlugins(plugin);
  const source = (await readSourceUrl(data, plugins)) ?? data;
  const writtenName = isRecord(written.method) ? written.method.name : written.method;
  const methodName = writtenName ?? findObjective(job.data)?.suggestedSettings?.method;
  const method = await new PluginRegistry(plugins).find('method', String(methodName));
  const language = await suggestLanguageJob(job, source);
  const ranking = !language && typeof source === 'string' ? await suggestRankingJob(job, source, out) : undefined;
  const encoder = language || ranking ? undefined : await identifyEncoder(written.model, { mustBeClassifier: true });
  const suggestClassifier = async () => {
    const fromScratch = await suggestJob(job, source);
    if (method?.predictor) return adaptToPredictor(fromScratch, method, written);
    if (!encoder) return adaptToDpSgd(fromScratch, written) ?? fromScratch;
    return adaptToEncoder(fromScratch, encoder, written);
  };
  const suggestion = language ?? ranking ?? (await suggestClassifier());
  const { keys, notes } = suggestion;

  const command = ['covey simulate', out, ...plugin.map((file) => `--plugin ${file}`)].join(' ');
  const heading = [
    'summary' in suggestion
      ? suggestion.summary
      : `${pluralize(suggestion.train.labels.length, 'training row')}, for ${describeTask(suggestion.schema)}.`,
    `Try it with: ${command}`,
    ...notes.map((note) => `Note: ${toPrintableLine(note)}`),
  ].join('\n');
  const samples = 'schema' in suggestion ? listSampleValues(suggestion.schema) : undefined;
  const relativeToJob = (path: string) => (isAbsolute(path) ? path : relative(dirname(out), path) || '.');
  // The suggestion has taken in an encoder's own keys, and a folder must be named from where the job is.
  const overrides = encoder ? set.filter((assignment) => !/^model[.=]/.test(assignment)) : set;
  const folder = encoder && existsSync(encoder.model.from) ? relativeToJob(encoder.model.from) : undefined;
  const hasDp = isRecord(written.privacy) && Boolean(written.privacy.dp);
  const offersTrees = !written.method && !hasDp && 'schema' in suggestion && suitsTrees(suggestion.schema);
  const tableComments = { ...(offersTrees && TREES_OFFER), ...(method?.predictor && PREDICTOR_COMMENTS) };
  // A bare name would replace the options that the suggestion spells out.
  const assignments = overrides.filter((each) => !method?.predictor || each !== `method=${method.name}`);
  const formatJob = (path: string) =>
    formatCommentedJob(
      applyOverrides(keys, [...assignments, ...toOverride('model.from', folder), ...toOverride('data.path', path)]),
      heading,
      {
        samples,
        comments: language?.comments ?? (encoder ? ENCODER_COMMENTS : tableComments),
      },
    );
  const url = parseSourceUrl(data);
  const path = url ? data : relativeToJob(data);
  await writeAtomically(out, formatJob(path)).catch((error) => {
    throw inputError(`Cannot write ${out}: ${describeFileError(error)}.`);
  });
  await ranking?.writeCatalogue?.();
  output.record({ event: 'initialised', path: out, notes });
  // A data source's location may hold a password.
  output.print(formatJob(url ? `${url.name}://...` : path));
  output.log(url ? `Wrote ${out}. It holds the data source's whole location, with any password.` : `Wrote ${out}.`);
}
