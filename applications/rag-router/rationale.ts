import { buildChatMessages } from '../../models/chat.js';
import type { PreRouteOptions } from '../../models/ranking/pre-route/options.js';
import { type AnswerRoute, ROUTES } from './decision.js';
import type { RoutingMetadata } from './metadata.js';

export interface RationaleStep {
  readonly label: string;
  readonly asks: string;
  /** Each verdict's name, and its sentence in a decision's `reason`. */
  readonly verdicts: Readonly<Record<string, string>>;
}

/** The six steps of a router's reasoning. Each starts with one of a few verdicts, which is what the student learns. */
const RATIONALE_STEPS: readonly RationaleStep[] = [
  {
    label: 'TASK',
    asks: 'What kind of task and document is this?',
    verdicts: {
      lookup: 'It asks for a fact.',
      comparison: 'It compares things.',
      aggregation: 'It takes in the whole document.',
      reasoning: 'It takes reasoning.',
    },
  },
  {
    label: 'EVIDENCE',
    asks: 'Is the evidence in one place, or spread out?',
    verdicts: { local: 'The evidence is in few places.', spread: 'The evidence is spread out.' },
  },
  {
    label: 'FITS',
    asks: "Does the document fit the answering model's window?",
    verdicts: { yes: 'The document fits the window.', no: 'The document does not fit the window.' },
  },
  {
    label: 'RETRIEVAL',
    asks: 'Would retrieval find the evidence, or must it be pieced together?',
    verdicts: { finds: 'Retrieval should find it.', misses: 'Retrieval would miss some of it.' },
  },
  {
    label: 'COPES',
    asks: 'How well does the answering model cope with input of this length?',
    verdicts: { well: 'The model copes with this length.', poorly: 'The model does poorly at this length.' },
  },
  {
    label: 'WORTH',
    asks: 'Is the expected gain from the whole text worth its cost?',
    verdicts: { no: 'Reading it all is not worth the cost.', yes: 'Reading it all is worth the cost.' },
  },
];

/** A stored transformer has no output for a fifth kind of task, so only the encoder student's guideline has one. */
export function listRationaleSteps({ student }: Pick<PreRouteOptions, 'student'>): readonly RationaleStep[] {
  if (student !== 'encoder') return RATIONALE_STEPS;
  const [task, ...others] = RATIONALE_STEPS;
  return [{ ...task, verdicts: { ...task.verdicts, unanswerable: 'The document may not answer it.' } }, ...others];
}

/** How many choices a student has at each step that it learns. The last step is the route. */
export const countChoices = (options: PreRouteOptions): number[] => [
  ...(options.rationales ? listRationaleSteps(options).map(({ verdicts }) => Object.keys(verdicts).length) : []),
  ROUTES.length,
];

export interface Rationale {
  /** For each step, the index of its verdict. */
  readonly verdicts: readonly number[];
  readonly route: AnswerRoute;
}

export const formatVerdicts = (verdicts: readonly number[], steps: readonly RationaleStep[]) =>
  verdicts.map((verdict, step) => Object.values(steps[step].verdicts)[verdict]).join(' ');

export const DECISION_LABEL = 'DECISION:';

const writeInstructions = (steps: readonly RationaleStep[]) =>
  [
    'A question about a document can be answered from a few retrieved chunks (RAG, cheap) or from the whole text (LC, costly). Choose from the metadata alone.',
    'Write one line for each step: its label, one of its verdicts, and a few words on why.',
    ...steps.map(({ label, asks, verdicts }) => `${label}: ${Object.keys(verdicts).join(' or ')}. ${asks}`),
    'Then check that your verdicts agree with each other, and apply these rules. If the document does not fit, take RAG. If quality looks equal, take RAG. Take LC only if retrieval would miss evidence.',
    `End with the line "${DECISION_LABEL} RAG" or "${DECISION_LABEL} LC".`,
  ].join('\n');

export const buildRoutingPrompt = (metadata: RoutingMetadata, steps = RATIONALE_STEPS) =>
  buildChatMessages(writeInstructions(steps), JSON.stringify(metadata, null, 1));

/** The first word on the last line that starts with `label:`, ignoring case and Markdown. Empty if there is none. */
function readWordAfterLabel(label: string, reply: string): string {
  const pattern = new RegExp(`^[^\\p{L}\\n]*${label}[*_ ]*:[^\\p{L}\\n]*(\\p{L}+)`, 'gimu');
  return [...reply.matchAll(pattern)].at(-1)?.[1].toLowerCase() ?? '';
}

/** Parses a language model's reply. The verdicts and the route are each undefined if they are malformed. */
export function parseRationale(reply: string, steps = RATIONALE_STEPS): Partial<Rationale> {
  const verdicts = steps.map((step) => Object.keys(step.verdicts).indexOf(readWordAfterLabel(step.label, reply)));
  return {
    verdicts: verdicts.includes(-1) ? undefined : verdicts,
    route: ROUTES.find((route) => route === readWordAfterLabel('DECISION', reply)),
  };
}
