import type { PreRouteOptions } from '../../models/ranking/pre-route/options.js';
import type { SeededRandom } from '../../shared/random/seeded.js';
import { ROUTES } from './decision.js';
import type { MeasuredQuery } from './measurement.js';
import { listRationaleSteps, type Rationale } from './rationale.js';

/** The signs of each verdict of the TASK step. The last match wins, and the first pattern matches anything. */
const TASK_PATTERNS = [
  /(?:)/,
  /compar|differ|versus|\bvs\b|\bthan\b|between/i,
  /how many|count|number|total|summar|overall/i,
  /\bwhy\b|explain|how (?:does|do|did|would)|calculate/i,
];

const SPREAD_TASKS = ['comparison', 'aggregation'];

/** A query, with the lowest score that counts as a good answer at its site. */
export interface TeachingQuery extends MeasuredQuery {
  readonly passMark: number;
}

/** Halfway between the lowest and the highest score, so that scores may have any scale. */
export function findPassMark(queries: readonly MeasuredQuery[]): number {
  const scores = Float64Array.from(queries.flatMap(({ scores }) => [scores.rag, scores.lc])).sort();
  return (scores[0] + scores[scores.length - 1]) / 2;
}

const guessTask = (question: string) => TASK_PATTERNS.findLastIndex((pattern) => pattern.test(question));

/** Verdicts from what the site knows: the record's kind of task, and how each route did. */
function measureVerdicts({ search, question, scores, passMark }: TeachingQuery, tasks: readonly string[]) {
  const labelledTask = tasks.indexOf(search.task ?? '');
  const task = labelledTask >= 0 ? labelledTask : guessTask(question);
  return {
    TASK: task,
    EVIDENCE: Number(SPREAD_TASKS.includes(tasks[task])),
    RETRIEVAL: Number(scores.rag < passMark),
    COPES: Number(scores.lc < passMark),
  };
}

/**
 * The teacher at a site that has no language model. It is told the ideal route, and with probability `teacherErrors`
 * it argues for the other. Without `measuredVerdicts`, it copies that route into the verdicts on the evidence.
 */
export function writeScriptedRationale(
  query: TeachingQuery,
  options: PreRouteOptions,
  random: SeededRandom,
): Rationale {
  const { question = '', length = 0, answerer } = query.metadata;
  const steps = listRationaleSteps(options);
  const errs = random.uniform() < options.teacherErrors;
  const useLongContext = Number((query.ideal === 'lc') !== errs);
  const verdicts: Record<string, number> = {
    TASK: guessTask(question),
    EVIDENCE: useLongContext,
    FITS: Number(length > answerer.window),
    RETRIEVAL: useLongContext,
    COPES: Number(length > answerer.window / 2),
    WORTH: useLongContext,
    ...(options.measuredVerdicts && measureVerdicts(query, Object.keys(steps[0].verdicts))),
  };
  return { verdicts: steps.map(({ label }) => verdicts[label]), route: ROUTES[useLongContext] };
}
