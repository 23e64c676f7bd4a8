// `data.minCount` counts rows or, if the job has `data.entity`, the entities that those rows belong to.

import { type Examples, readTable } from '../../datasets/encoding.js';
import type { Job } from '../../federation/job.js';

/** The number of these rows of a table, or of their entities. */
export function countRowsOrEntities(data: Examples, rows: readonly number[]): number {
  const { entities } = readTable(data);
  return entities ? new Set(rows.map((row) => entities[row])).size : rows.length;
}

/** Such as "5 rows" or "5 entities". */
export const formatMinCount = ({ data }: Job) => `${data.minCount} ${data.entity ? 'entities' : 'rows'}`;
