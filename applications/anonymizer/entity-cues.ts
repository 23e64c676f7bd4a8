// Turns what a named-entity recognizer finds in an author's texts into cues.
import type { FindEntities, NamedEntity } from '../../models/pretrained/entity-recognizer.js';
import type { AnonymizerStages } from './anonymize.js';
import { type Cue, findSpans, readContext } from './cues.js';
import { toIdentifierCue } from './identifiers.js';
import { anyOf, CASE_SENSITIVE, PROPER_WORD, wholeWordPattern } from './patterns.js';
import { speaksOfAuthor, toPlaceCues } from './place-cues.js';

export const DEFAULT_ENTITY_MODEL = 'dslim/distilbert-NER';

const MIN_PROBABILITY = 0.7;
/** The model often tags only the start of a name that it has not met. */
const REST_OF_NAME = new RegExp(`^(?: ${PROPER_WORD}){1,2}`, 'u');

const SCHOOL = /\b(?:Universi|College|School|Institute|Academy)/;
const AFTER_STUDY =
  /\b(?:stud(?:y|ied|ying|ent)|graduated|degree|ph\.?d|master['’]?s|bachelor['’]?s|mba|alum\w*)\b[^.!?,]{0,30} (?:at|from|of) (?:the )?$/i;
const AFTER_WORK = /(?:\bwork(?:ed|ing)? for|\bemployed by|\bjoined|\bat) (?:the )?$/i;

/** An organisation is a cue only as the author's school or employer. */
function toOrganizationCues(text: string, { start, end }: NamedEntity, isPersonal: boolean): Cue[] {
  const { before } = readContext(text, { start, end });
  const isSchool = AFTER_STUDY.test(before) || SCHOOL.test(text.slice(start, end));
  if (!isPersonal || !(isSchool || AFTER_WORK.test(before))) return [];
  const span = { start: /\bthe $/i.test(before) ? start - 'the '.length : start, end, level: 'L3' } as const;
  return isSchool
    ? [{ ...span, attribute: 'education', reason: 'it names a school', hierarchy: { L0: 'a certain school' } }]
    : [{ ...span, attribute: 'occupation', reason: 'it may name an employer', hierarchy: { L0: 'a certain place' } }];
}

function toCues(text: string, entity: NamedEntity, isPersonal: boolean): Cue[] {
  const { start, end, type } = entity;
  if (type === 'PER') return [toIdentifierCue(entity, 'a name')];
  // A school may be taken for the town that it is named after.
  if (type === 'ORG' || (type === 'LOC' && AFTER_STUDY.test(readContext(text, entity).before)))
    return toOrganizationCues(text, entity, isPersonal);
  return type === 'LOC' ? toPlaceCues(text, { start, end }, 'it names a place', isPersonal) : [];
}

const selectEntities = (text: string, entities: readonly NamedEntity[]) =>
  entities
    .filter(({ probability, start, end }) => probability >= MIN_PROBABILITY && /\p{L}/u.test(text.slice(start, end)))
    .map((entity) => ({
      ...entity,
      end: entity.end + (REST_OF_NAME.exec(readContext(text, entity).after)?.[0].length ?? 0),
    }));

/** A name that is recognised in one of an author's texts is removed from each. */
async function findEntityCues(texts: readonly string[], findEntities: FindEntities): Promise<Cue[][]> {
  const isPersonal = texts.some(speaksOfAuthor);
  const entities = (await findEntities(texts)).map((found, i) => selectEntities(texts[i], found));
  const names = texts.flatMap((text, i) =>
    entities[i].filter(({ type }) => type === 'PER').map(({ start, end }) => text.slice(start, end)),
  );
  // Initials are too short to look for.
  const longNames = [...new Set(names)].filter(({ length }) => length > 2);
  const namePattern = longNames.length > 0 && wholeWordPattern(anyOf(longNames), CASE_SENSITIVE);
  return texts.map((text, i) => [
    ...entities[i].flatMap((entity) => toCues(text, entity, isPersonal)),
    ...(namePattern ? findSpans(text, namePattern) : []).map((span) => toIdentifierCue(span, 'a name')),
  ]);
}

export const createEntityStages = (findEntities: FindEntities): AnonymizerStages => ({
  authorDetectors: [(texts) => findEntityCues(texts, findEntities)],
});
