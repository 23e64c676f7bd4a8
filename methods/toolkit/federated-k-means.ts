import { type Client, type Domain, type Federation, task } from '../../federation/contract.js';
import { tensors } from '../../federation/fields.js';
import { type Job, sumsExactly } from '../../federation/job.js';
import { assignToCentres, sumPoints } from '../../models/training/k-means.js';
import { SettingError } from '../../shared/settings.js';
import { rowViews } from '../../shared/tensor/rows.js';
import { float32, type HostTensor, type TensorSpecs, type Tensors } from '../../shared/tensor/tensor.js';

type Point = ArrayLike<number>;

/** A sum over fewer points would come close to revealing one of them. */
const MIN_CLUSTER_SIZE = 5;

/** The fewest points that a client may sum in a reply. Under secure aggregation the server sees no one client's sum. */
export const minClusterSize = ({ privacy }: Job) => (privacy.secureAggregation ? 1 : MIN_CLUSTER_SIZE);

/**
 * k-means over points that stay on the clients. `shape` is [centres, width]. A client sends only each cluster's sum and
 * count, and zeros for a cluster smaller than `minClusterSize`. `computePoints` runs on a client, with the tensors that
 * `inputSpecs` declares.
 */
export function federatedKMeans<D extends Domain>(
  job: Job,
  shape: readonly number[],
  inputSpecs: TensorSpecs,
  computePoints: (given: Tensors, client: Client<unknown, D>) => Promise<readonly Point[]>,
) {
  if (!sumsExactly(job))
    throw new SettingError(
      ['method'],
      'k-means divides by counts, which noise, compression or a robust rule would spoil.',
    );
  const [count, width] = shape;
  const minSize = minClusterSize(job);
  const matrix = { dtype: 'float32', shape } as const;
  const clusterTask = task({
    name: 'cluster',
    request: { given: tensors(inputSpecs), at: tensors({ centres: matrix }) },
    reply: { around: tensors({ sums: matrix, counts: { dtype: 'float32', shape: [count] } }) },
    async run({ given, at }, client: Client<unknown, D>) {
      const points = await computePoints(given, client);
      const members = assignToCentres(points, rowViews(at.centres)).map((clusterMembers) =>
        clusterMembers.length < minSize ? [] : clusterMembers,
      );
      const sums = float32(
        members.flatMap((clusterMembers) => sumPoints(points, clusterMembers, width)),
        shape,
      );
      return { reply: { around: { sums, counts: float32(members.map(({ length }) => length)) } } };
    },
  });
  return {
    task: clusterTask,
    /** A centre that has no points stays where it is. */
    async run(
      federation: Federation<D>,
      initialCentres: HostTensor,
      given: Tensors,
      iterations: number,
    ): Promise<HostTensor> {
      let centres = float32(initialCentres.data, shape);
      for (let iteration = 0; iteration < iterations; iteration++) {
        const { sums, counts } = (await federation.sum(clusterTask, { given, at: { centres } })).around;
        const countAt = (i: number) => counts.data[Math.floor(i / width)];
        centres = float32(
          centres.data.map((old, i) => (countAt(i) ? sums.data[i] / countAt(i) : old)),
          shape,
        );
      }
      return centres;
    },
  };
}
