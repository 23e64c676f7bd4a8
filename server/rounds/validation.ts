import { renameForValidation } from '../../domains/validation.js';
import type { Domain, Federation, Metrics, TaskSpec } from '../../federation/contract.js';
import { inputError } from '../../shared/errors.js';
import { toValidationMetricName } from '../../shared/format.js';

/** Intervals, means over clients and single clients' scores are reported for the test rows alone. */
const DETAILED_METRIC = /(Low|High|Mean)$|\./;

function toValidationTask<Spec extends TaskSpec>(task: Spec): Spec {
  if (task.release === 'scores') return renameForValidation(task);
  throw inputError(
    `data.validationFraction: the method evaluates with the task "${task.name}", which must then say release: 'scores'.`,
  );
}

/**
 * The round as a method's `evaluate` sees it while it scores validation rows. They stand where the test rows do, on the
 * server and on each client, so the test rows are out of reach. Metrics get names such as `validationLoss`.
 */
export function createValidationView(
  round: Required<Omit<Federation<Domain>, 'test' | 'public'>> & Pick<Federation<Domain>, 'public'>,
  serverRows: Domain['data'] | undefined,
  onMetrics: (metrics: Metrics) => void,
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
      if (client !== undefined) return;
      const renamed = Object.entries(metrics)
        .filter(([name]) => !DETAILED_METRIC.test(name))
        .map(([name, value]) => [toValidationMetricName(name === 'testRows' ? 'rows' : name), value]);
      onMetrics(Object.fromEntries(renamed));
    },
  };
}
