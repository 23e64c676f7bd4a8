import type { Report, RoundSummary } from '../shared/report.js';
import { size } from '../shared/words.js';

/** One chart. Each line has a value for each round, or `null` for a round that did not report it. */
export interface Curves {
  readonly title: string;
  readonly lines: readonly { readonly label: string; readonly values: readonly (number | null)[] }[];
  readonly fromZero?: boolean;
  show(value: number): string;
}

const percent = (value: number) => `${Number((100 * value).toFixed(1))}%`;
const plain = (value: number) => String(Number(value.toPrecision(3)));

/** The charts that a run has anything to put in. */
export function curvesOf({ history }: Report): Curves[] {
  const line = (label: string, of: (round: RoundSummary) => number | undefined) => ({
    label,
    values: history.map((round) => of(round) ?? null),
  });
  const named = (labels: Record<string, string>) =>
    Object.entries(labels).map(([name, label]) => line(label, ({ metrics }) => metrics[name]));
  const clients = [...new Set(history.flatMap(({ clientMetrics }) => Object.keys(clientMetrics)))].sort();
  const byClient = (name: string) =>
    clients.map((client) => line(client, ({ clientMetrics }) => clientMetrics[client]?.[name]));
  const orTotal = (name: string, total: string) =>
    clients.length ? byClient(name) : named({ [total]: 'all clients' });

  const all: Curves[] = [
    {
      title: 'Accuracy',
      show: percent,
      lines: named({
        accuracy: 'accuracy',
        accuracyWorst: 'worst client',
        passAt1: 'pass@1',
        serverPassAt1: "server's pass@1",
      }),
    },
    { title: 'Loss', show: plain, lines: named({ trainLoss: 'training', loss: 'test' }) },
    { title: 'Reward', show: plain, lines: named({ reward: 'mean reward' }) },
    { title: "Each agent's capability", show: percent, lines: byClient('capability') },
    {
      title: 'Samples that the server learnt from',
      show: plain,
      fromZero: true,
      lines: orTotal('toServer', 'toServer'),
    },
    { title: 'Samples that clients learnt from', show: plain, fromZero: true, lines: orTotal('toClient', 'toClients') },
    { title: 'Privacy spent', show: plain, fromZero: true, lines: named({ epsilon: 'epsilon' }) },
    {
      title: 'Bytes in a round',
      show: size,
      fromZero: true,
      lines: [line('to clients', ({ bytesDown }) => bytesDown), line('from clients', ({ bytesUp }) => bytesUp)],
    },
    { title: 'Seconds in a round', show: plain, fromZero: true, lines: [line('seconds', ({ seconds }) => seconds)] },
  ];
  return all
    .map((curves) => ({
      ...curves,
      lines: curves.lines.filter(({ values }) => values.some((value) => value !== null)),
    }))
    .filter(({ lines }) => lines.length > 0);
}
