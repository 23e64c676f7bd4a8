import type { Leaving, Proposal } from '../client/sdk/types.js';
import { total } from '../shared/records.js';
import { counted, size } from '../shared/words.js';
import { element, table } from './dom.js';

const SEEN = { sum: 'only a sum', own: "this device's own" };

/** Numbers are small and many, so a task's stand in one row. */
function rowsOf(fields: readonly Leaving[]): string[][] {
  const groups = new Map<string, Leaving[]>();
  for (const each of fields.filter(({ seen }) => seen !== 'nothing')) {
    const key = each.kind === 'number' ? each.task : `${each.task}/${each.field}`;
    groups.set(key, [...(groups.get(key) ?? []), each]);
  }
  return [...groups.values()].map((group) => {
    const [{ task, kind, values = 0, atMost, seen }] = group;
    const what = {
      tensors: values ? counted(values, 'learnt value') : 'Learnt values',
      number: counted(group.length, 'figure'),
      text: 'Text',
      records: 'Records',
    };
    return [
      `${what[kind]} from "${task}": ${group.map(({ field }) => field).join(', ')}`,
      `${atMost ? 'up to ' : ''}${size(total(group.map(({ bytes }) => bytes)))}`,
      SEEN[seen as keyof typeof SEEN],
    ];
  });
}

/** What a job would have leave this device, for a person to agree to. */
export function describeProposal({
  method,
  rounds,
  examples,
  fields,
  statistics,
  secureAggregation,
  dp,
}: Proposal): HTMLElement[] {
  const point = (holds: unknown, yes: string, no: string) => element('li', holds ? 'good' : 'warn', holds ? yes : no);
  return [
    element(
      'p',
      '',
      `The job runs ${method} for ${counted(rounds, 'round')}, on ${counted(examples, 'example')} of yours. In each round it may send this:`,
    ),
    table(['what', 'size', 'the server sees'], rowsOf(fields)),
    element(
      'ul',
      'points',
      point(
        !fields.some(({ kind, seen }) => kind === 'text' && seen !== 'nothing'),
        'Your file is not uploaded.',
        'Your file is not uploaded, but text that your model writes is.',
      ),
      point(
        secureAggregation,
        `Secure aggregation is on: no sum is of fewer than ${secureAggregation?.survivors} devices.`,
        'Secure aggregation is off: the server sees what this device learnt.',
      ),
      point(
        dp,
        `Differential privacy is on, at epsilon ${dp?.epsilon.toFixed(1)}.`,
        'Differential privacy is off: the trained model may give away some of the data.',
      ),
      point(
        !statistics,
        'Joining says nothing about your data.',
        `Joining tells the server your columns' names and${secureAggregation ? ', summed with those of others,' : ''} your labels, your number of rows, and each column's mean and spread or its common values.`,
      ),
    ),
  ];
}
