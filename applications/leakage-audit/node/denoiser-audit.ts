import { join } from 'node:path';
import { encodeRows } from '../../../datasets/encoding.js';
import { groupIndicesByValue } from '../../../datasets/partition.js';
import { type AnyRows, type Dataset, type Rows, subsetRows } from '../../../datasets/rows.js';
import type { Domain, Metrics, Setup } from '../../../federation/contract.js';
import type { Job } from '../../../federation/job.js';
import type { Engine } from '../../../kernels/engine.js';
import type { FedPdmClientState } from '../../../methods/personalization/fedpdm/client.js';
import { createComponents } from '../../../methods/personalization/fedpdm/components.js';
import type { FedPdmOptions } from '../../../methods/personalization/fedpdm/options.js';
import { medianNeighbourDistance } from '../../../methods/personalization/fedpdm/penalty.js';
import { flatten } from '../../../models/nn/layers.js';
import { normalNoise, sampleRowIndices } from '../../../models/training/fit.js';
import { mapExamples } from '../../../models/training/map-batches.js';
import { inputError } from '../../../shared/errors.js';
import { median, range } from '../../../shared/math.js';
import { writeAtomically } from '../../../shared/node/files.js';
import { SeededRandom } from '../../../shared/random/seeded.js';
import { takeRows } from '../../../shared/tensor/rows.js';
import { int32 } from '../../../shared/tensor/tensor.js';
import { renderContactSheet } from '../contact-sheet.js';
import { fitDecoder, membershipAuc, nearestDistances } from '../metrics.js';
import { formatLeakageReport } from '../report.js';
import { measureReconstructions, selectExampleImages } from '../score-reconstructions.js';

/** The data of a simulation. */
interface SimulatedData<R extends AnyRows = AnyRows> {
  /** All the rows, with the shared test set. */
  readonly whole: Dataset<R>;
  readonly clients: ReadonlyMap<string, Dataset<R>>;
  /** Training rows that no client holds. */
  readonly spare: R;
}

const SAMPLES = 512;
const DECODER_ROWS = 4000;
const SHOWN_IMAGES = 12;

/**
 * Pairs the client's rows (members) with as many held-out rows (non-members) of each class, so that class balance
 * cannot reveal membership. At least half of each held-out class remains in `rest`, for fitting the decoder.
 */
function matchMembersByClass(clientRows: Rows, heldOut: Rows) {
  const heldOutByLabel = groupIndicesByValue(heldOut.labels);
  const pairs = [...groupIndicesByValue(clientRows.labels)].map(([label, rows]) => {
    const candidates = heldOutByLabel.get(label) ?? [];
    const nonMembers = candidates.splice(0, Math.min(rows.length, Math.floor(candidates.length / 2)));
    return { members: rows.slice(0, nonMembers.length), nonMembers };
  });
  const memberRows = pairs.flatMap(({ members }) => members);
  const nonMemberRows = pairs.flatMap(({ nonMembers }) => nonMembers);
  const remainingRows = [...heldOutByLabel.values()].flat().sort((a, b) => a - b);
  return {
    members: subsetRows(clientRows, memberRows),
    nonMembers: subsetRows(heldOut, nonMemberRows),
    rest: subsetRows(heldOut, remainingRows.slice(0, DECODER_ROWS)),
  };
}

/**
 * Measures how much a FedPDM client's uploaded denoiser reveals about its rows. Call this before the run, so that an
 * unsuitable job fails early, and call the returned function after it. The audit uses the largest client's private
 * feature extractor, which is more than a real server has.
 */
export function prepareLeakageAudit(job: Job, population: SimulatedData) {
  if (job.method.name !== 'fedpdm')
    throw inputError(`--leakage measures fedpdm, and this job's method is ${job.method.name}.`);
  const { clients, spare, whole } = population as SimulatedData<Rows>;
  const [id, { train }] = [...clients].reduce((a, b) => (b[1].train.labels.length > a[1].train.labels.length ? b : a));
  const heldOut = whole.test && whole.test.labels.length > spare.labels.length ? whole.test : spare;
  const { members, nonMembers, rest } = matchMembersByClass(train, heldOut);
  if (members.labels.length === 0)
    throw inputError(
      '--leakage needs rows that no client holds: a shared test set, or some left over by data.trainRows.',
    );

  return (run: {
    instance: Setup<unknown, Domain>;
    engine: Engine;
    out: string;
    readClientState(id: string): Promise<unknown>;
  }): Promise<Metrics> =>
    run.engine.scope(async (compute) => {
      const clientState = (await run.readClientState(id)) as FedPdmClientState | undefined;
      if (!clientState)
        throw inputError(`--leakage measures ${id}, the largest client, and no round drew it. Raise rounds.`);
      const { schema, sharing, generate } = createComponents(run.instance as Setup<FedPdmOptions>);
      const random = new SeededRandom(job.seed, 'leakage');
      const extractFeatures = (rows: Rows) => sharing.extractFeatures(compute, clientState, encodeRows(rows, schema));
      const extractPixels = (rows: Rows) => mapExamples(compute, {}, encodeRows(rows, schema), flatten);

      const labels = takeRows(
        int32(encodeRows(members, schema).labels),
        sampleRowIndices(members.labels.length, SAMPLES, random),
      );
      const samples = await generate(
        compute,
        clientState.denoiser,
        normalNoise([SAMPLES, sharing.width], random),
        labels,
      );
      const realFeatures = await extractFeatures(train);
      const memberFeatures = await extractFeatures(members);
      const nonMemberFeatures = await extractFeatures(nonMembers);
      const metrics: Record<string, number> = {
        distanceRatio:
          median(await nearestDistances(compute, samples, realFeatures)) /
          ((await medianNeighbourDistance(compute, realFeatures, random)) || 1),
        membershipAuc: membershipAuc(
          await nearestDistances(compute, memberFeatures, samples),
          await nearestDistances(compute, nonMemberFeatures, samples),
        ),
      };

      if (schema.kind === 'image') {
        const decode = await fitDecoder(compute, await extractFeatures(rest), await extractPixels(rest));
        const reconstructions = {
          members: await extractPixels(members),
          nonMembers: await extractPixels(nonMembers),
          fromSamples: await decode(samples),
          fromReal: await decode(memberFeatures),
        };
        Object.assign(metrics, await measureReconstructions(compute, reconstructions));
        const shownRows = random.sample(range(members.labels.length), SHOWN_IMAGES);
        const imageRows = await selectExampleImages(compute, reconstructions, shownRows);
        await writeAtomically(join(run.out, 'leakage.png'), renderContactSheet(imageRows, schema.shape.slice(1)));
      }
      const intro = `${SAMPLES} samples of the last denoiser that ${id} uploaded, against ${members.labels.length} of its rows and as many held-out rows of the same classes.`;
      await writeAtomically(join(run.out, 'leakage.md'), formatLeakageReport(intro, metrics, schema.kind === 'image'));
      return metrics;
    });
}
