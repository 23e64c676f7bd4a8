import type { RankingDataset } from '../../datasets/ranking/dataset.js';
import { filterByKind } from '../../datasets/ranking/records.js';
import type { Ranker } from '../../models/ranking/ranker.js';
import { formatNameList, pluralize } from '../../shared/format.js';

/** Counts the clicks that a ranker will ignore. A client cannot add to the catalogue, since that would show its items. */
export function describeUnknownItems({ source, records }: RankingDataset, { provisions }: Ranker): string[] {
  const known = new Set(provisions.catalogue.items.map(({ id }) => id));
  const unknown = filterByKind('impression', records).flatMap(({ clicked }) => clicked.filter((id) => !known.has(id)));
  if (known.size === 0 || unknown.length === 0) return [];
  const names = formatNameList([...new Set(unknown)]);
  return [`Left out ${pluralize(unknown.length, 'click')} of ${source}, on items that the catalogue lacks: ${names}.`];
}
