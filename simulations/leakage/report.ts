import { join } from 'node:path';
import { conform } from '../../datasets/encoding.js';
import { rowsByValue } from '../../datasets/partition.js';
import { type Rows, select } from '../../datasets/rows.js';
import type { Engine } from '../../kernels/engine.js';
import { drawRows, mapExamples, mapRows, normalNoise } from '../../methods/common/steps.js';
import type { Domain, Metrics, Setup } from '../../methods/contract.js';
import type { Kept } from '../../methods/fedpdm/client.js';
import type { Options } from '../../methods/fedpdm/options.js';
import { partsOf } from '../../methods/fedpdm/parts.js';
import { nearestRow, typicalSpacing } from '../../methods/fedpdm/penalty.js';
import type { Job } from '../../methods/job.js';
import { flatten } from '../../models/layers.js';
import { inputError } from '../../shared/errors.js';
import { writeAtomically } from '../../shared/node/files.js';
import { SeededRandom } from '../../shared/random.js';
import { median, range } from '../../shared/records.js';
import { type HostTensor, int32 } from '../../shared/tensor.js';
import { takeRows } from '../../shared/tensor-rows.js';
import type { Population } from '../population.js';
import { bestPsnr, fitDecoder, membershipAuc, nearestDistances } from './measure.js';
import { contactSheet } from './picture.js';

const SAMPLES = 512;
const DECODER_ROWS = 4000;
const SHOWN = 12;

const meanings: Record<string, string> = {
  distanceRatio:
    'Median distance from a sample to its nearest real feature, over that between real features. Below 1, samples sit closer than real rows do',
  membershipAuc: "How well nearness to a sample tells the client's rows from held-out ones. 0.5 is chance",
  psnrOwn: "Best PSNR of decoded samples against the client's images, in dB",
  psnrHeldOut: 'The same against held-out images',
  psnrGap: 'The difference. Only this shows leakage of individual images',
  psnrGapCeiling: 'The gap when the real features are decoded',
};

/** As many strangers as members of each class, and the outside rows that are left. Half of each class is always left. */
function matchRows(own: Rows, outside: Rows) {
  const pools = rowsByValue(outside.labels);
  const pairs = [...rowsByValue(own.labels)].map(([label, rows]) => {
    const pool = pools.get(label) ?? [];
    const strangers = pool.splice(0, Math.min(rows.length, pool.length >> 1));
    return { members: rows.slice(0, strangers.length), strangers };
  });
  return {
    members: select(
      own,
      pairs.flatMap(({ members }) => members),
    ),
    strangers: select(
      outside,
      pairs.flatMap(({ strangers }) => strangers),
    ),
    rest: select(
      outside,
      [...pools.values()]
        .flat()
        .sort((a, b) => a - b)
        .slice(0, DECODER_ROWS),
    ),
  };
}

/**
 * Checks before a run that its leakage can be measured, and returns the function that measures it afterwards. The
 * auditor is given the largest client's extractor, which is more than a real server has.
 */
export function prepareAudit(job: Job, population: Population) {
  if (job.method.name !== 'fedpdm')
    throw inputError(`--leakage measures fedpdm, and this job's method is ${job.method.name}.`);
  const { clients, spare, whole } = population as Population<Rows>;
  const [id, { train }] = [...clients].reduce((a, b) => (b[1].train.labels.length > a[1].train.labels.length ? b : a));
  const outside = whole.test && whole.test.labels.length > spare.labels.length ? whole.test : spare;
  const { members, strangers, rest } = matchRows(train, outside);
  if (members.labels.length === 0)
    throw inputError(
      '--leakage needs rows that no client holds: a shared test set, or some left over by data.trainRows.',
    );

  return (run: {
    instance: Setup<unknown, Domain>;
    engine: Engine;
    out: string;
    keptBy(id: string): Promise<unknown>;
  }): Promise<Metrics> =>
    run.engine.scope(async (compute) => {
      const kept = (await run.keptBy(id)) as Kept | undefined;
      if (!kept) throw inputError(`--leakage measures ${id}, the largest client, and no round drew it. Raise rounds.`);
      const { schema, sharing, generate } = partsOf(run.instance as Setup<Options>);
      const random = new SeededRandom(job.seed, 'leakage');
      const featuresOf = (rows: Rows) => sharing.features(compute, kept, conform(rows, schema));
      const pixelsOf = (rows: Rows) => mapExamples(compute, {}, conform(rows, schema), flatten);

      const labels = takeRows(int32(conform(members, schema).labels), drawRows(members.labels.length, SAMPLES, random));
      const samples = await generate(compute, kept.denoiser, normalNoise([SAMPLES, sharing.width], random), labels);
      const real = await featuresOf(train);
      const own = await featuresOf(members);
      const other = await featuresOf(strangers);
      const metrics: Record<string, number> = {
        distanceRatio:
          median(await nearestDistances(compute, samples, real)) / ((await typicalSpacing(compute, real, random)) || 1),
        membershipAuc: membershipAuc(
          await nearestDistances(compute, own, samples),
          await nearestDistances(compute, other, samples),
        ),
      };

      let picture = '';
      if (schema.kind === 'image') {
        const decode = await fitDecoder(compute, await featuresOf(rest), await pixelsOf(rest));
        const ownImages = await pixelsOf(members);
        const otherImages = await pixelsOf(strangers);
        const fromSamples = await decode(samples);
        const fromReal = await decode(own);
        const against = async (images: HostTensor) => [
          await bestPsnr(compute, images, ownImages),
          await bestPsnr(compute, images, otherImages),
        ];
        const [psnrOwn, psnrHeldOut] = await against(fromSamples);
        const ceiling = await against(fromReal);
        Object.assign(metrics, {
          psnrOwn,
          psnrHeldOut,
          psnrGap: psnrOwn - psnrHeldOut,
          psnrGapCeiling: ceiling[0] - ceiling[1],
        });

        const shown = random.sample(range(members.labels.length), SHOWN);
        const images = takeRows(ownImages, shown);
        const { nearest } = await mapRows(compute, { fromSamples }, { images }, (rows, pass) => ({
          nearest: nearestRow(rows.images, pass.get('fromSamples')),
        }));
        const lines = [images, takeRows(fromReal, shown), takeRows(fromSamples, Array.from(nearest.data))];
        await writeAtomically(join(run.out, 'leakage.png'), contactSheet(lines, schema.shape.slice(1)));
        picture =
          "\n![Real and reconstructed images](leakage.png)\n\nFrom the top: the client's images; their real features, decoded; and the closest of the decoded samples.\n";
      }
      const rows = Object.entries(metrics).map(
        ([name, value]) => `| ${name} | ${value.toFixed(3)} | ${meanings[name]} |\n`,
      );
      const intro = `${SAMPLES} samples of the last denoiser that ${id} uploaded, against ${members.labels.length} of its rows and as many held-out rows of the same classes.`;
      await writeAtomically(
        join(run.out, 'leakage.md'),
        `# Leakage\n\n${intro}\n\n| Figure | Value | Meaning |\n|---|---|---|\n${rows.join('')}${picture}`,
      );
      return metrics;
    });
}
