import { join } from 'node:path';
import { encodeRows } from '../../../datasets/encoding.js';
import { groupIndicesByValue } from '../../../datasets/partition.js';
import { type AnyRows, type Dataset, type Rows, subsetRows } from '../../../datasets/rows.js';
import { withModelInputs } from '../../../domains/classification/model-inputs.js';
import type { Domain, Metrics, Setup } from '../../../federation/contract.js';
import type { Job } from '../../../federation/job.js';
import type { Engine } from '../../../kernels/engine.js';
import type { FedPdmClientState } from '../../../methods/personalization/fedpdm/client.js';
import { createComponents } from '../../../methods/personalization/fedpdm/components.js';
import type { FedPdmOptions } from '../../../methods/personalization/fedpdm/options.js';
import { medianNeighbourDistance } from '../../../methods/personalization/fedpdm/penalty.js';
import { normalNoise, sampleRowIndices } from '../../../models/training/fit.js';
import { inputError } from '../../../shared/errors.js';
import { median, range } from '../../../shared/math.js';
import { writeAtomically } from '../../../shared/node/files.js';
import { SeededRandom } from '../../../shared/random/seeded.js';
import { takeRows } from '../../../shared/tensor/rows.js';
import { int32, type Tensors } from '../../../shared/tensor/tensor.js';
import { attackSamples } from '../attack.js';
import { renderContactSheet } from '../contact-sheet.js';
import { nearestDistances } from '../metrics.js';
import { formatLeakageReport } from '../report.js';
import { selectExampleImages } from '../score-reconstructions.js';
import { getThumbnailSize } from '../thumbnails.js';

/** The data of a simulation. */
interface SimulatedData<R extends AnyRows = AnyRows> {
  /** All the rows, with the shared test set. */
  readonly whole: Dataset<R>;
  readonly clients: ReadonlyMap<string, Dataset<R>>;
  readonly groups: ReadonlyMap<string, string>;
  /** Training rows that no client holds. */
  readonly spare: R;
}

interface AuditedRun {
  readonly instance: Setup<unknown, Domain>;
  readonly engine: Engine;
  readonly out: string;
  readClientState(id: string): Promise<unknown>;
  /** Those of the job's model. */
  startingWeights(): Promise<Tensors>;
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
 * unsuitable job fails early, and call the returned function after it. It attacks the largest client twice: with that
 * client's private extractor, and with the extractor's starting weights, which are all that a server has.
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

  return (run: AuditedRun): Promise<Metrics> =>
    run.engine.scope(async (compute) => {
      const clientState = (await run.readClientState(id)) as FedPdmClientState | undefined;
      if (!clientState)
        throw inputError(`--leakage measures ${id}, the largest client, and no round drew it. Raise rounds.`);
      const setup = run.instance as Setup<FedPdmOptions>;
      const { schema, sharing, conditions, generate } = createComponents(setup);
      const model = setup.groups.get(population.groups.get(id) ?? '') ?? setup.model;
      const encode = (rows: Rows) => withModelInputs(encodeRows(rows, schema), rows, model);
      const examples = { members: encode(members), nonMembers: encode(nonMembers), rest: encode(rest) };

      const random = new SeededRandom(job.seed, 'leakage');
      const labels = takeRows(
        int32(conditions.ofRows(model, examples.members.labels)),
        sampleRowIndices(examples.members.size, SAMPLES, random),
      );
      const noise = normalNoise([SAMPLES, sharing.width], random);
      const samples = await generate(compute, clientState.denoiser, noise, labels);
      const attackWith = (weights: Tensors) =>
        attackSamples(compute, samples, examples, {
          extractFeatures: (data) => sharing.extractFeatures(compute, { ...clientState, weights }, data, model),
          hasImages: schema.kind === 'image',
        });
      const { start } = sharing.getInitialState(await run.startingWeights());
      const insider = await attackWith(clientState.weights);
      const server = await attackWith(await sharing.getStartingExtractor(model, start));

      const realFeatures = await sharing.extractFeatures(compute, clientState, encode(train), model);
      const metrics = {
        distanceRatio:
          median(await nearestDistances(compute, samples, realFeatures)) /
          ((await medianNeighbourDistance(compute, realFeatures, random)) || 1),
        membershipAuc: insider.membershipAuc,
        ...insider.psnr,
        serverMembershipAuc: server.membershipAuc,
        ...(server.psnr && { serverPsnrOwn: server.psnr.psnrOwn, serverPsnrGap: server.psnr.psnrGap }),
      };
      if (insider.reconstructions) {
        const shownRows = random.sample(range(members.labels.length), SHOWN_IMAGES);
        const imageRows = await selectExampleImages(compute, insider.reconstructions, shownRows);
        const sheet = renderContactSheet(imageRows, getThumbnailSize(schema.shape));
        await writeAtomically(join(run.out, 'leakage.png'), sheet);
      }
      const intro = `${SAMPLES} samples of the last denoiser that ${id} uploaded, against ${members.labels.length} of its rows and as many held-out rows of the same classes.`;
      await writeAtomically(join(run.out, 'leakage.md'), formatLeakageReport(intro, metrics, schema.kind === 'image'));
      return metrics;
    });
}
