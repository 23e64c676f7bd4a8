import type { DisclosedField, Proposal } from '../../client/sdk/types.js';
import { formatRoundCount } from '../../federation/schedule.js';
import { formatBytes, pluralize } from '../../shared/format.js';
import { total } from '../../shared/math.js';
import { element, table } from './dom.js';

const VISIBILITY_LABELS = { sum: 'only a sum', own: "this device's own" };

const POOLED_TASK = 'evaluate-pooled';

/** One row for each field that the server sees. A task's number fields are small and many, so they share a row. */
function buildDisclosureRows(fields: readonly DisclosedField[]): string[][] {
  const groups = new Map<string, DisclosedField[]>();
  for (const disclosed of fields.filter(({ seen }) => seen !== 'nothing')) {
    const key =
      disclosed.kind === 'number' || disclosed.task === POOLED_TASK
        ? disclosed.task
        : `${disclosed.task}/${disclosed.field}`;
    groups.set(key, [...(groups.get(key) ?? []), disclosed]);
  }
  return [...groups.values()].map((group) => {
    const [{ task, kind, values = 0, seen }] = group;
    const atMost = group.some((disclosed) => disclosed.atMost);
    const descriptions = {
      tensors: values ? pluralize(values, 'learnt value') : 'Learnt values',
      number: pluralize(group.length, 'figure'),
      text: 'Text',
      records: 'Records',
    };
    return [
      task === POOLED_TASK
        ? 'Counts and sums over your test rows'
        : `${descriptions[kind]} from "${task}": ${group.map(({ field }) => field).join(', ')}`,
      `${atMost ? 'up to ' : ''}${formatBytes(total(group.map(({ bytes }) => bytes)))}`,
      VISIBILITY_LABELS[seen as keyof typeof VISIBILITY_LABELS],
    ];
  });
}

/** Shows what a job would send from this device, so that a person can decide whether to take part. */
export function renderProposal({
  method,
  rounds,
  examples,
  fields,
  statistics,
  reveals,
  testSums,
  secureAggregation,
  dp,
}: Proposal): HTMLElement[] {
  const renderPoint = (condition: unknown, yes: string, no: string) =>
    element('li', condition ? 'good' : 'warn', condition ? yes : no);
  return [
    element(
      'p',
      '',
      `The job runs ${method} for ${formatRoundCount(rounds)}, on ${pluralize(examples, 'example')} of yours. In each round it may send this:`,
    ),
    table(['what', 'size', 'the server sees'], buildDisclosureRows(fields)),
    element(
      'ul',
      'points',
      renderPoint(
        !fields.some(({ kind, seen }) => kind === 'text' && seen !== 'nothing'),
        'Your file is not uploaded.',
        'Your file is not uploaded, but text that your model writes is.',
      ),
      renderPoint(
        secureAggregation,
        `Secure aggregation is on: no sum is of fewer than ${secureAggregation?.survivors} devices.`,
        'Secure aggregation is off: the server sees what this device learnt.',
      ),
      reveals && renderPoint(secureAggregation, reveals, reveals),
      testSums && renderPoint(secureAggregation, testSums, testSums),
      renderPoint(
        dp,
        `Differential privacy is on, at epsilon ${dp?.epsilon.toFixed(1)}${dp?.unit ? ` for each ${dp.unit}. This device adds the noise` : ''}.`,
        'Differential privacy is off: the trained model may give away some of the data.',
      ),
      renderPoint(
        !statistics,
        'Joining says nothing about your data.',
        `Joining tells the server your columns' names and${secureAggregation ? ', summed with those of others,' : ''} your labels, your number of rows, and each column's mean and spread or its common values.`,
      ),
    ),
  ];
}
