// Records that are read as they stand, and that their author probably did not mean so.
import { pluralize } from '../../shared/format.js';
import { suggestName } from '../../shared/suggest.js';
import { ROLES } from './chat-messages.js';
import { hasTrainedTurn, type TextContent, toMessages } from './record-forms.js';

type LocatedContent = TextContent & { readonly where: string };

/** Such as "3 records (the first is a.jsonl, line 7)". */
export const countRecords = (records: readonly { where: string }[]) =>
  `${pluralize(records.length, 'record')} (${records.length > 1 ? 'the first is ' : ''}${records[0].where})`;

const findUnknownRole = ({ prompt = '' }: TextContent) =>
  toMessages(prompt).find(({ role }) => !ROLES.includes(role))?.role;

const hasEqualAnswers = ({ answer, answerDetails, rejected, rejectedDetails }: TextContent) =>
  rejected !== undefined && answer === rejected && JSON.stringify(answerDetails) === JSON.stringify(rejectedDetails);

/** With `promptsOnly`, the answers do not matter. */
export function listContentWarnings(records: readonly LocatedContent[], { promptsOnly = false } = {}): string[] {
  const warnings: string[] = [];
  const warnOf = (isAffected: (record: TextContent) => unknown, describe: (count: string) => string) => {
    const affected = records.filter(isAffected);
    if (affected.length > 0) warnings.push(describe(countRecords(affected)));
  };
  for (const role of [...new Set(records.map(findUnknownRole))].filter((each) => each !== undefined).slice(0, 3))
    warnOf(
      (record) => findUnknownRole(record) === role,
      (count) =>
        `A message has the role "${role}" in ${count}, and a chat template may leave it out. ${suggestName(role, ROLES)}`,
    );
  if (promptsOnly) return warnings;
  warnOf(
    ({ answer, answerDetails }) => answer?.trim() === '' && !answerDetails,
    (count) => `The answer is empty in ${count}, which teaches a model to say nothing.`,
  );
  warnOf(
    hasEqualAnswers,
    (count) => `The chosen and the rejected answer are the same in ${count}, which teaches no preference.`,
  );
  warnOf(
    (record) => record.answer === undefined && hasTrainedTurn(record),
    (count) =>
      `The chat does not end with the assistant in ${count}. Supervised training learns only its earlier turns.`,
  );
  return warnings;
}
