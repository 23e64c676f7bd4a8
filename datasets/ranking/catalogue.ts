import * as z from 'zod';
import { compareNames, mapValues } from '../../shared/objects.js';
import { filterByKind, type Item, itemSchema, type RankingRecord } from './records.js';

const MAX_VIEW_FEATURES = 2 ** 16;

/** The size of one view (modality) of an item: its number of features, or `text`. */
export const viewSchema = z.union([z.int().min(1).max(MAX_VIEW_FEATURES), z.literal('text')]);

/** The public vocabulary of a run: the items or entities to rank, the relations, and each user attribute's values. */
export const catalogueSchema = z.object({
  items: z.array(itemSchema),
  relations: z.array(z.string()),
  attributes: z.record(z.string(), z.array(z.string())),
  /** The views that a listing may have. */
  views: z.record(z.string(), viewSchema).optional(),
});

export type Catalogue = z.output<typeof catalogueSchema>;

export const sortedUnique = (values: readonly (string | null | undefined)[]) =>
  [...new Set(values)].filter((value) => typeof value === 'string').sort(compareNames);

/** Completes the catalogue that a dataset's files declare. A part that they leave out is collected from the records. */
export function buildCatalogue(declared: Partial<Catalogue>, records: readonly RankingRecord[]): Catalogue {
  const impressions = filterByKind('impression', records);
  const facts = filterByKind('fact', records);
  const listings = filterByKind('listing', records);
  const views = listings.flatMap((listing) =>
    Object.entries(listing.views).flatMap(([name, view]) =>
      view ? [[name, typeof view === 'string' ? 'text' : view.length] as const] : [],
    ),
  );
  const collectItemIds = () => [
    ...impressions.flatMap(({ history, clicked, skipped }) => [...history, ...clicked, ...skipped]),
    ...facts.flatMap(({ subject, object }) => [subject, object]),
    ...listings.map(({ item }) => item),
  ];
  const collectAttributes = () => {
    const names = sortedUnique(impressions.flatMap(({ attributes }) => Object.keys(attributes)));
    const collectValues = (name: string) => sortedUnique(impressions.map(({ attributes }) => attributes[name]));
    return Object.fromEntries(names.map((name) => [name, collectValues(name)]));
  };
  return {
    items: declared.items ?? sortedUnique(collectItemIds()).map((id) => ({ id, title: '' })),
    relations: declared.relations ?? sortedUnique(facts.map(({ relation }) => relation)),
    attributes: mapValues(declared.attributes ?? collectAttributes(), (values) => [...values]),
    // The first listing to have a view sets its size.
    ...(views.length > 0 && { views: Object.fromEntries(views.reverse()) }),
  };
}

/** The text that stands for an item: its title, or its id if it has none. */
export const getItemText = ({ title, id }: Item) => title || id;

/** Maps each name to its position. */
export const indexByName = (names: readonly string[]) => new Map(names.map((name, row) => [name, row]));
