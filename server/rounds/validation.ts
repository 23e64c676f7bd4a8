import type { ScoreTables } from '../../datasets/objectives/test-sums.js';
import { renameForValidation } from '../../domains/validation.js';
import type { Domain, Federation, Metrics, TaskSpec } from '../../federation/contract.js';
import { inputError } from '../../shared/errors.js';
import { toValidationMetricName } from '../../shared/format.js';

/** What a method's `evaluate` reported of the validation rows. */
export interface ValidationScores {
  metrics: Metrics;
  tables?: ScoreTables;
}

/**
 * Gives metrics names such as `validationLoss`. A metric's interval, its mean over clients and its value for one client are
 * reported for the test rows alone.
 */
export function toValidationMetrics(metrics: Metrics): Metrics {
  const isDetail = (name: string) => {
    const base = name.replace(/(Low|High|Mean|\..*)$/, '');
    return base !== name && base in metrics;
  };
  const kept = Object.entries(metrics).filter(([name]) => !isDetail(name));
  return Object.fromEntries(
    kept.map(([name, value]) => [toValidationMetricName(name === 'testRows' ? 'rows' : name), value]),
  );
}

function toValidationTask<Spec extends TaskSpec>(task: Spec): Spec {
  if (task.release === 'scores') return renameForValidation(task);
  throw inputError(
    `data.validationFraction: the method evaluates with the task "${task.name}", which must then say release: 'scores'.`,
  );
}

/**
 * The round as a method's `evaluate` sees it while it scores validation rows. They stand where the test rows do, on the
 * server and on each client, so the test rows are out of reach. What it reports goes into `reported`.
 */
export function createValidationView(
  round: Required<Omit<Federation<Domain>, 'test' | 'public'>> & Pick<Federation<Domain>, 'public'>,
  serverRows: Domain['data'] | undefined,
  reported: ValidationScores,
): Federation<Domain> {
  const { population, random, compute, scores, groupOf, warn } = round;
  return {
    round: round.round,
    population,
    random,
    compute,
    scores,
    groupOf,
    warn,
    public: round.public,
    test: serverRows,
    get cohort() {
      return round.cohort;
    },
    get traffic() {
      return round.traffic;
    },
    mean: (task, ...rest) => round.mean(toValidationTask(task), ...rest),
    sum: (task, ...rest) => round.sum(toValidationTask(task), ...rest),
    collect: (task, ...rest) => round.collect(toValidationTask(task), ...rest),
    buffer: (task, ...rest) => round.buffer(toValidationTask(task), ...rest),
    getPooledTask: (task) =>
      round.getPooledTask({ createPooledTask: (setup) => renameForValidation(task.createPooledTask(setup)) }),
    report(metrics, client) {
      if (client === undefined) reported.metrics = { ...reported.metrics, ...metrics };
    },
    reportTables(tables) {
      reported.tables = tables;
    },
  };
}
