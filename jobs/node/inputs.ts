import { type LoadedDataset, loadDataset } from '../../datasets/node/load.js';
import { loadTexts, type TextSource } from '../../datasets/node/load-texts.js';
import { loadRankingDataset } from '../../datasets/ranking/node/load.js';
import type { AnyRows } from '../../datasets/rows.js';
import { pretrain } from '../../domains/language/node/pretraining.js';
import {
  describeModelKey,
  getJobDomain,
  getPretrainOptions,
  getReadOptions,
  type Job,
  listModels,
  trainsLanguage,
} from '../../federation/job.js';
import type { Engine } from '../../kernels/engine.js';
import type { LanguageCheckpoint } from '../../models/language/checkpoint.js';
import { isLanguageOptions } from '../../models/language/options.js';
import type { TransferEvent } from '../../shared/assets.js';
import { inputError } from '../../shared/errors.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { SettingError } from '../../shared/settings.js';
import type { Checkpoints } from '../instance.js';
import type { ResolvedJob } from '../registry.js';

/** One site's data, or the server's, read as the job's models need it. */
export async function loadLocalData(job: Job, source: TextSource): Promise<LoadedDataset<AnyRows>> {
  if (!source.path && !source.generate) throw inputError('server.data: give a path.');
  if (getJobDomain(job) === 'ranking') return loadRankingDataset(source, new SeededRandom(job.seed));
  // A site's records need a label only if its method goes by them.
  const needsLabels = job.method.explore !== undefined;
  return trainsLanguage(job)
    ? loadTexts(source, new SeededRandom(job.seed), { label: (needsLabels && job.data.label) || undefined })
    : loadDataset(source.path, getReadOptions(job));
}

/** The job with the graph of the ONNX file that it names, if it names one, and that file's weights. */
export async function importOnnxNetwork(checked: ResolvedJob) {
  const { job } = checked;
  if (job.model.name !== 'onnx') return { checked };
  if (!job.model.from) throw new SettingError(['model', 'from'], 'it must name the ONNX file.');
  const { loadOnnx } = await import('../../models/classifiers/onnx/node/load.js');
  const { network, ...imported } = await loadOnnx(job.model.from);
  return { imported, checked: { ...checked, job: { ...job, model: { ...job.model, network } } } };
}

export interface CheckpointImportOptions {
  /** Is called only if a model has to be pretrained, with its key in the job. */
  openEngine(model: string): Promise<Engine>;
  onTransfer?(event: TransferEvent): void;
}

/** Brings every checkpoint that the job names into the cache: from the Hugging Face Hub, from a folder, or by training it. */
export async function importCheckpoints(
  job: Job,
  { openEngine, onTransfer }: CheckpointImportOptions,
): Promise<Checkpoints> {
  const checkpoints = new Map<string, LanguageCheckpoint>();
  for (const [name, options] of listModels(job)) {
    if (!isLanguageOptions(options)) continue;
    const pretrainOptions = getPretrainOptions(options);
    const from = pretrainOptions
      ? await pretrain(options, pretrainOptions, () => openEngine(describeModelKey(name)))
      : options.from;
    if (from === undefined) continue;
    const { importCheckpoint } = await import('../../models/language/node/import.js');
    checkpoints.set(name, await importCheckpoint(options, from, onTransfer));
  }
  return checkpoints;
}
