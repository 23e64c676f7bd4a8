import { wholeWordPattern } from './patterns.js';

/** Patterns of job titles. */
export const JOBS_BY_FIELD: Readonly<Record<string, string>> = {
  healthcare: 'nurse|doctor|physician|surgeon|dentist|pharmacist|paramedic|midwife|therapist|psychologist|veterinarian',
  education: 'teacher|professor|lecturer|tutor|principal|librarian',
  technology:
    '(?:software |web |game )?(?:developer|programmer)|software engineer|data (?:scientist|analyst)|sysadmin|coder',
  engineering: 'engineer|architect|electrician|mechanic|plumber|carpenter|welder|technician',
  science: 'scientist|researcher|biologist|chemist|physicist|economist|historian',
  legal: 'lawyer|attorney|judge|paralegal|solicitor',
  business:
    '(?:financial )?analyst|accountant|banker|consultant|manager|marketer|salesperson|entrepreneur|recruiter|CEO',
  arts: '(?:graphic |fashion |interior )?designer|artist|musician|actor|actress|writer|journalist|editor|photographer|curator|illustrator',
  service: 'chef|baker|barista|bartender|waiter|waitress|cashier|shopkeeper|hairdresser|janitor|tour guide',
  transport: 'pilot|flight attendant|(?:bus|truck|taxi) driver',
  government: 'police officer|firefighter|soldier|civil servant|social worker|diplomat',
  farm: 'farmer|gardener|rancher|fisherman',
};

export const JOB = Object.values(JOBS_BY_FIELD).join('|');

const FIELD_PATTERNS = Object.entries(JOBS_BY_FIELD).map(([field, jobs]) => ({
  field,
  pattern: wholeWordPattern(`(?:${jobs})s?`),
}));

/** The field of the first job title in a text. */
export function findJobField(text: string): string | undefined {
  const matches = FIELD_PATTERNS.map(({ field, pattern }) => ({ field, index: text.search(pattern) }));
  return matches.filter(({ index }) => index >= 0).sort((a, b) => a.index - b.index)[0]?.field;
}
