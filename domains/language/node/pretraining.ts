import type { TextRows } from '../../../datasets/text-records.js';
import { type getPretrainOptions, omitWeightSource } from '../../../federation/job.js';
import type { Engine } from '../../../kernels/engine.js';
import { buildLanguageModel } from '../../../models/language/model.js';
import type { LanguageOptions } from '../../../models/language/options.js';
import { inputError } from '../../../shared/errors.js';
import { SeededRandom } from '../../../shared/random/seeded.js';
import type { ImportOptions } from '../../node/adapter.js';
import { pretrainCached } from '../../node/pretraining-cache.js';
import { checkSupervisedRecords } from '../record-checks.js';
import { fitWarmStart } from '../supervised.js';

/** Trains a model from scratch as its `pretrain` key says, unless the cache has it. Returns the path of its weights. */
export async function pretrain(
  options: LanguageOptions,
  pretrainOptions: NonNullable<ReturnType<typeof getPretrainOptions>>,
  { openEngine, loadData }: Pick<ImportOptions<TextRows>, 'loadData'> & { openEngine(): Promise<Engine> },
): Promise<string> {
  if (options.from) throw inputError('A model can have "from" or "pretrain", but not both.');
  if (!pretrainOptions.path && !pretrainOptions.generate)
    throw inputError('pretrain: give a path, or something to generate.');
  const random = new SeededRandom(pretrainOptions.seed, 'pretrain');
  const { train, digest } = await loadData(pretrainOptions, random.fork('data'));
  return pretrainCached(
    [omitWeightSource(options), { ...pretrainOptions, path: digest }],
    openEngine,
    async (compute) => {
      const model = buildLanguageModel(options);
      const data = { size: train.records.length, records: train.records };
      checkSupervisedRecords(data, model);
      const weights = await model.start(random.fork('weights'));
      // A reward model first learns to write the chosen answers.
      const sftModel = options.reward && buildLanguageModel({ ...options, reward: false });
      const sftWeights =
        sftModel && (await fitWarmStart({ compute, model: sftModel, data, weights, random }, pretrainOptions));
      return fitWarmStart({ compute, model, data, weights: { ...weights, ...sftWeights }, random }, pretrainOptions);
    },
  );
}
