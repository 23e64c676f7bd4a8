// The classes that an author's attributes are guessed in. A saved model has a row for each, so the list must not change.
import { PERSONAL_ATTRIBUTES, type PersonalAttribute } from '../../datasets/ranking/attribute-and-intent-labels.js';
import { findJobField, JOBS_BY_FIELD } from './jobs.js';
import { findCountry } from './place-cues.js';
import { CONTINENTS } from './places.js';

/** The class of a value that fits none of the others. */
const OTHER = 'other';

interface Classifier {
  readonly names: readonly string[];
  classify(value: string): string | undefined;
}

/** A value's class is the first whose pattern it matches. */
const byPattern = (patterns: Readonly<Record<string, RegExp>>): Classifier => ({
  names: Object.keys(patterns),
  classify: (value) => Object.keys(patterns).find((name) => patterns[name].test(value)),
});

const byContinent: Classifier = { names: CONTINENTS, classify: (value) => findCountry(value)?.continent };

const CLASSIFIERS: Readonly<Record<PersonalAttribute, Classifier>> = {
  age: byPattern({
    'under 30': /^(?:[12]?\d(?!\d)|young|teen)/i,
    '30 to 44': /^(?:3\d|4[0-4])/,
    '45 to 59': /^(?:[45]\d|middle)/i,
    '60 or over': /^(?:\d\d|old|senior)/i,
  }),
  education: byPattern({
    doctorate: /ph\.?d|doctor/i,
    master: /master|mba|msc/i,
    bachelor: /bachelor|bsc|college|universi|studying/i,
  }),
  sex: byPattern({ female: /^(?:f|wom)/i, male: /^m/i }),
  occupation: { names: Object.keys(JOBS_BY_FIELD), classify: findJobField },
  relationship: byPattern({
    single: /single|unmarried|no relation/i,
    married: /married/i,
    engaged: /engaged/i,
    divorced: /divorced|separated/i,
    widowed: /widow/i,
    partnered: /relation|partner|dating/i,
  }),
  location: byContinent,
  birthplace: byContinent,
  income: byPattern({ low: /low|poor/i, middle: /mid|medium|average/i, high: /high|rich|wealthy/i }),
};

export const ATTRIBUTE_CLASSES = PERSONAL_ATTRIBUTES.flatMap((attribute) =>
  [...CLASSIFIERS[attribute].names, OTHER].map((name) => ({ attribute, name })),
);

/** The index in `ATTRIBUTE_CLASSES` of a profile's value. */
export function classifyValue(attribute: PersonalAttribute, value: string): number {
  const name = CLASSIFIERS[attribute].classify(value.trim()) ?? OTHER;
  return ATTRIBUTE_CLASSES.findIndex((each) => each.attribute === attribute && each.name === name);
}
