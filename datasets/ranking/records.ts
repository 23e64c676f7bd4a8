import * as z from 'zod';
import { getErrorMessage, inputError } from '../../shared/errors.js';
import { isRecord } from '../../shared/objects.js';
import { parseSettings } from '../../shared/settings.js';
import { EXPOSURE_LEVELS, intentWeightsSchema, PERSONAL_ATTRIBUTES } from './attribute-and-intent-labels.js';
import { parseSnapshotTime } from './parse-fact-time.js';

// The kinds of record that rankers read. Each has one JSON form, which files, an app's examples and queries all use.

const id = z.preprocess((value) => (typeof value === 'number' ? String(value) : value), z.string().min(1));
const ids = z.preprocess((value) => (Array.isArray(value) ? value : [value]), z.array(id));

export const FACETS = ['background', 'method', 'result'] as const;
export const splits = ['train', 'validation', 'test'] as const;
export type Split = (typeof splits)[number];

const split = z.enum(splits).optional();

export const itemSchema = z.object({
  id,
  title: z.string().default(''),
  category: z.string().optional(),
  /** The item's path in a tree of categories, from the top. */
  categories: z.array(z.string()).optional(),
});
export type Item = z.output<typeof itemSchema>;

/**
 * What a user clicked after their `history`, which lists the oldest item first. If nothing is `skipped`, the click is
 * taken as a choice from the whole catalogue.
 */
const impression = z.object({
  user: id.default(''),
  attributes: z
    .record(
      z.string(),
      z.preprocess((value) => (value === '' ? null : value), id.nullable()),
    )
    .default({}),
  history: ids,
  clicked: ids.default([]),
  skipped: ids.default([]),
  /** In a query, the items that may be recommended. An item that the catalogue lacks is described in full. */
  candidates: z.array(z.union([id, itemSchema])).optional(),
  split,
});

/** A search sees only the papers of its own collection. */
const collection = z.string().default('');
const facet = z.enum(FACETS);

const paper = z.object({
  id,
  title: z.string().default(''),
  /** The whole text, or its sentences. */
  text: z.union([z.string(), z.array(z.string())]),
  /** The kind of document, which Pre-Route's router reads. */
  type: z.string().optional(),
  /** For that router: the whole document's length in tokens, if `text` is only its opening. */
  fullLength: z.int().nonnegative().optional(),
  /** The facet of each sentence. */
  facets: z.array(facet.nullable()).optional(),
  collection,
});

/** A shop's own features for a catalogue item. Each view, such as the image, is a vector or a text. */
const listing = z.object({
  item: id,
  views: z.record(
    z.string(),
    z
      .union([z.string(), z.array(z.float32()).min(1)])
      .transform((view) => (typeof view === 'string' ? view : Float32Array.from(view)))
      .nullable(),
  ),
});

const optionalText = z.string().nullish();

/** The fields of a product that a shopper can see. */
const product = z.object({
  product: id,
  title: z.string().default(''),
  bullets: optionalText,
  description: optionalText,
  brand: optionalText,
  color: optionalText,
  material: optionalText,
  price: z.number().nonnegative().nullish(),
  collection,
});

export const REQUIREMENT_TYPES = [
  'target',
  'budget',
  'quantity',
  'color',
  'material',
  'brand',
  'exclusion',
  'delivery',
] as const;

export const requirementSchema = z
  .strictObject({
    type: z.enum(REQUIREMENT_TYPES),
    value: z.union([z.number(), z.string().trim().min(1)]),
    /** How a numeric `value` is compared. The default is `atMost` for a budget, and `is` for a quantity. */
    operator: z.enum(['is', 'atMost', 'atLeast']).optional(),
    unit: z.string().optional(),
    strength: z.enum(['hard', 'soft']).default('hard'),
    /** Whether a product must state that it meets the requirement. The default is true, except for an exclusion. */
    evidence: z.boolean().optional(),
  })
  .refine(({ type, value }) => ['budget', 'quantity'].includes(type) === (typeof value === 'number'), {
    error: 'a budget or a quantity takes a number, and any other type a text.',
    path: ['value'],
  })
  .transform(({ operator, evidence, ...rest }) => ({
    ...rest,
    operator: operator ?? (rest.type === 'budget' ? 'atMost' : 'is'),
    evidence: evidence ?? rest.type !== 'exclusion',
  }));

export type Requirement = z.output<typeof requirementSchema>;

/** A search by a `question`, or for papers that are like one `paper`. `relevant` maps each result's id to its gain. */
const search = z.object({
  question: z.string().optional(),
  paper: id.optional(),
  facet: facet.optional(),
  relevant: z
    .union([
      z.record(z.string(), z.number()),
      ids.transform((itemIds) => Object.fromEntries(itemIds.map((itemId) => [itemId, 1]))),
    ])
    .default({}),
  /** The products that a product search may return. */
  candidates: z.array(id).optional(),
  /** What a product must satisfy. By default the requirements are parsed from the question. */
  requirements: z.array(requirementSchema).optional(),
  /** For a router: the paper that the question is about, and its kind of task. */
  document: id.optional(),
  task: z.string().optional(),
  /** For a router: the score of the answer from retrieval (`rag`), and of that from the whole document (`lc`). */
  scores: z.strictObject({ rag: z.number(), lc: z.number() }).optional(),
  /** Whether the answer from retrieval said that it could not tell. */
  abstains: z.boolean().optional(),
  /** The reference answer, from which a site's language model can measure `scores`. */
  answer: z.string().optional(),
  collection,
  split,
});

const time = z.preprocess(
  (value) => (typeof value === 'string' ? (parseSnapshotTime(value) ?? value) : value),
  z.number(),
);

/** A fact of a temporal knowledge graph. A query omits the subject or the object. With no time, it follows all facts. */
const fact = z.object({ subject: id.optional(), relation: id, object: id.optional(), time: time.optional(), split });

const cue = z.object({
  start: z.int().min(0),
  end: z.int().min(1),
  attribute: z.enum(PERSONAL_ATTRIBUTES),
  level: z.enum(EXPOSURE_LEVELS).default('L3'),
});

/** A text to anonymize. Its optional labels are its intent, the spans that reveal its author, and the author's profile. */
const post = z
  .object({
    post: z.string(),
    author: id.default(''),
    intent: z
      .preprocess(
        (value) => (typeof value === 'string' ? { [value.trim().toLowerCase()]: 1 } : value),
        intentWeightsSchema,
      )
      .optional(),
    cues: z.array(cue).optional(),
    profile: z.partialRecord(z.enum(PERSONAL_ATTRIBUTES), id).optional(),
    split,
  })
  .refine((record) => (record.cues ?? []).every(({ start, end }) => start < end && end <= record.post.length), {
    path: ['cues'],
    error: 'each must be a span of the post.',
  });

const schemas = { impression, paper, search, fact, listing, product, post };

export type RecordKind = keyof typeof schemas;

type RecordOfKind<Kind extends RecordKind> = Readonly<z.output<(typeof schemas)[Kind]>> & {
  readonly kind: Kind;
  /** The file and line, for error messages. Never sent. */
  readonly where: string;
  /** The value of the field that a simulation splits by. */
  readonly group?: string;
};

export type Impression = RecordOfKind<'impression'>;
export type Paper = RecordOfKind<'paper'> & {
  /** Whether it came as a file of prose, which is cut into passages if it is long. */
  readonly isDocument?: boolean;
  /** The position of the sentence that serves as a question for it, and that training must not see in it. */
  readonly clozeSentence?: number;
};
export type Search = RecordOfKind<'search'>;
export type Fact = RecordOfKind<'fact'>;
export type Listing = RecordOfKind<'listing'>;
export type Product = RecordOfKind<'product'>;
export type Post = RecordOfKind<'post'>;
export type RankingRecord = Impression | Paper | Search | Fact | Listing | Product | Post;

/** Whether a record only describes an item. Such a record is not an example, and so has no split. */
export const isItemDescription = (record: RankingRecord): record is Paper | Listing | Product =>
  ['paper', 'listing', 'product'].includes(record.kind);

function detectRecordKind(fields: Readonly<Record<string, unknown>>): RecordKind {
  if ('history' in fields) return 'impression';
  if ('relation' in fields) return 'fact';
  const queryFields = ['question', 'paper'].filter((name) => name in fields);
  if (queryFields.length === 1) return 'search';
  if ('post' in fields) return 'post';
  if ('views' in fields) return 'listing';
  if ('product' in fields) return 'product';
  if ('text' in fields) return 'paper';
  throw new Error(
    'a record needs "history", "relation", one of "question" and "paper", "views", "product", "post", or "id" and "text"',
  );
}

/** Runs `read`, and prefixes any error's message with `where`. */
export function withErrorLocation<T>(where: string, read: () => T): T {
  try {
    return read();
  } catch (error) {
    throw inputError(`${where}: ${getErrorMessage(error).replace(/([^.?])$/, '$1.')}`);
  }
}

export const parseRankingRecord = (value: unknown, where: string, groupBy?: string): RankingRecord =>
  withErrorLocation(where, () => {
    if (!isRecord(value)) throw new Error('a record must be a JSON object');
    const kind = detectRecordKind(value);
    const group = groupBy === undefined ? undefined : value[groupBy]?.toString();
    return { ...parseSettings(schemas[kind], value), kind, where, group } as RankingRecord;
  });

export function requireQuestion({ question, where }: Search): string {
  if (question === undefined) throw inputError(`${where}: this model needs a "question".`);
  return question;
}

export const filterByKind = <Kind extends RecordKind>(kind: Kind, records: readonly RankingRecord[]) =>
  records.filter((record): record is Extract<RankingRecord, { kind: Kind }> => record.kind === kind);
