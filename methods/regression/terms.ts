// The terms of a regression: the columns of its design matrix, each with one coefficient.

import {
  type DataSchema,
  type FeatureSpec,
  featuresInFileOrder,
  formatNameList,
  inputError,
  normalizeColumnName,
  type RawTable,
  SettingError,
} from '../index.js';

/** The Hessian has a value for each pair of terms, and every site sends it in every iteration. */
const MAX_TERMS = 500;

export interface Term {
  readonly name: string;
  /** A column's number, or an indicator of one of its categories or of its missing values. */
  readonly kind: 'intercept' | 'value' | 'category' | 'missing';
  /** Its position among the schema's columns. */
  readonly column: number;
  /** Of the kind `category`: the index of that category. */
  readonly category?: number;
  /** It is listed only if some row has it. */
  readonly isOptional?: boolean;
  /** The fit works with `(value - center) / scale`, which keeps the Hessian well conditioned. */
  readonly center: number;
  readonly scale: number;
}

/** By a column's name, the category that the others are compared with. */
export type References = Readonly<Record<string, string>>;

type CategoryFeature = Extract<FeatureSpec, { type: 'category' }>;

const UNSCALED = { center: 0, scale: 1 };

const isSameName = (first: string, second: string) => normalizeColumnName(first) === normalizeColumnName(second);

function findCategory({ values, ignoreCase }: CategoryFeature, value: string): number {
  const exact = values.indexOf(value);
  return exact >= 0 || !ignoreCase ? exact : values.findIndex((each) => isSameName(each, value));
}

/** A site that previews the job knows only its own categories, so `checkReferences` is left to the server. */
function findReference(feature: CategoryFeature, references: References): number {
  const [, value] = Object.entries(references).find(([name]) => isSameName(name, feature.name)) ?? [];
  return value === undefined ? 0 : Math.max(0, findCategory(feature, value));
}

export function checkReferences({ columns = [] }: DataSchema, references: References): void {
  for (const [name, value] of Object.entries(references)) {
    const makeError = (problem: string) => new SettingError(['method', 'reference', name], problem);
    const feature = columns.find((each) => isSameName(each.name, name));
    if (!feature)
      throw makeError(`the model has no such column. It has ${formatNameList(columns.map((c) => c.name))}.`);
    if (feature.type !== 'category') throw makeError('the column holds numbers. Make it a category in data.types.');
    if (findCategory(feature, value) < 0)
      throw makeError(`"${value}" is not among its categories: ${formatNameList(feature.values)}.`);
  }
}

/** Such as "ward = A". */
export const listReferenceNames = (schema: DataSchema, references: References) =>
  featuresInFileOrder(schema).flatMap((feature) =>
    feature.type === 'category' ? `${feature.name} = ${feature.values[findReference(feature, references)]}` : [],
  );

function listColumnTerms(feature: FeatureSpec, column: number, references: References): Term[] {
  const { name } = feature;
  const missing: Term = { name: `${name} (missing)`, kind: 'missing', column, isOptional: true, ...UNSCALED };
  switch (feature.type) {
    case 'category': {
      const indicator = { kind: 'category', column, ...UNSCALED } as const;
      const categories = feature.values.map((value, category) => ({
        ...indicator,
        name: `${name} = ${value}`,
        category,
      }));
      const other = { ...indicator, name: `${name} (other)`, category: categories.length, isOptional: true };
      return [...categories.toSpliced(findReference(feature, references), 1), other, missing];
    }
    case 'text':
      return [];
    default: {
      const value: Term = { name, kind: 'value', column, center: feature.mean, scale: feature.deviation };
      return feature.flagged ? [value, missing] : [value];
    }
  }
}

/** The intercept, and then the columns' terms in the order of the file. */
export function listTerms(schema: DataSchema, references: References): Term[] {
  const { columns = [] } = schema;
  const terms = featuresInFileOrder(schema).flatMap((feature) =>
    listColumnTerms(feature, columns.indexOf(feature), references),
  );
  if (terms.length > MAX_TERMS)
    throw inputError(
      `The columns and their categories make ${terms.length} terms, and the limit is ${MAX_TERMS}. List some columns in data.ignore, or raise data.minCount.`,
    );
  return [{ name: '(intercept)', kind: 'intercept', column: 0, ...UNSCALED }, ...terms];
}

/** A missing number counts as the column's mean. */
function readTerm({ kind, category, center, scale }: Term, cell: number): number {
  switch (kind) {
    case 'intercept':
      return 1;
    case 'value':
      return Number.isNaN(cell) ? 0 : (cell - center) / scale;
    case 'category':
      return Number(cell === category);
    case 'missing':
      return Number(Number.isNaN(cell));
  }
}

/** Gives one row of the scaled design matrix at a time. Each call overwrites the last one's result. */
export type RowReader = (row: number) => Float64Array;

export function createRowReader(terms: readonly Term[], { columns }: RawTable): RowReader {
  const values = new Float64Array(terms.length);
  return (row) => {
    for (let i = 0; i < terms.length; i++) values[i] = readTerm(terms[i], columns[terms[i].column][row]);
    return values;
  };
}

/** The weights with which the scaled coefficients make up the coefficient of `terms[index]` in its column's own unit. */
export function getUnscalingWeights(terms: readonly Term[], index: number): Float64Array {
  return Float64Array.from(terms, ({ center, scale }, other) => {
    if (other === index) return 1 / scale;
    return index === 0 ? -center / scale : 0;
  });
}

/** From the columns' own units to those of `createRowReader`. */
export function scaleCoefficients(terms: readonly Term[], coefficients: Float64Array): Float64Array {
  const scaled = coefficients.map((coefficient, i) => coefficient * terms[i].scale);
  for (const [i, { center }] of terms.entries()) scaled[0] += coefficients[i] * center;
  return scaled;
}
