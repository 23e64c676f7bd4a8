import { inertCell } from '../shared/csv-cell.js';
import { total } from '../shared/records.js';
import type { JobLine, Report, RoundTimeline } from '../shared/report.js';
import { counted, duration, isHeadline, metric, size } from '../shared/words.js';
import { bar, card, element, pill, table } from './dom.js';

const MAX_REFUSALS = 50;

export function heading({ name, method, state, note, rounds, history, secureAggregation, dp }: Report): HTMLElement {
  const about = [method, secureAggregation && 'secure aggregation', dp && 'differential privacy']
    .filter(Boolean)
    .join(' · ');
  return element(
    'section',
    'heading',
    element('div', 'title', element('h1', '', name), pill(state)),
    element('p', 'muted', `${about} · ${history.length} of ${counted(rounds, 'round')}`),
    bar(history.length / rounds),
    note && element('p', `note ${state === 'failed' ? 'bad' : 'warn'}`, note),
  );
}

export function tiles({ history, present, population, dp }: Report): HTMLElement {
  const latest: Record<string, number> = Object.assign({}, ...history.map(({ metrics }) => metrics));
  const headline =
    Object.keys(latest).find(isHeadline) ?? ['rmse', 'reward', 'loss', 'trainLoss'].find((name) => name in latest);
  const sum = (key: 'seconds' | 'bytesUp' | 'bytesDown') => total(history.map((round) => round[key]));
  const tile = (label: string, value: string, under: string) =>
    element(
      'div',
      'card tile',
      element('span', 'muted', label),
      element('strong', '', value),
      element('span', 'muted', under),
    );
  return element(
    'div',
    'tiles',
    headline &&
      tile(
        headline === 'passAt1' ? 'pass@1' : headline,
        metric(headline, latest[headline]),
        `in round ${history.findLast(({ metrics }) => headline in metrics)?.round}`,
      ),
    tile(
      'clients',
      (present ?? population).toLocaleString('en'),
      present === undefined ? 'took part' : `connected, of ${population.toLocaleString('en')}`,
    ),
    tile('from clients', size(sum('bytesUp')), `${size(sum('bytesDown'))} to them`),
    dp &&
      tile(
        'epsilon',
        (latest.epsilon ?? 0).toFixed(2),
        `${dp.epsilon ? `of ${dp.epsilon}, ` : ''}at delta ${dp.delta.toExponential()}`,
      ),
    tile(
      'in rounds',
      duration(sum('seconds')),
      history.length ? `${duration(sum('seconds') / history.length)} each` : 'none finished',
    ),
  );
}

export function timeline({ round, seconds, lanes, cohort }: RoundTimeline): HTMLElement {
  const tasks = [...new Set(lanes.flatMap(({ spans }) => spans.map(({ task }) => task)))];
  const shade = (task: string) => `task-${tasks.indexOf(task) % 4}`;
  const rows = lanes.flatMap(({ client, straggler, spans }) => [
    element('div', 'lane', element('span', 'name', client), straggler && pill('straggler')),
    element(
      'div',
      'track',
      ...spans.map(({ task, start, end, outcome }) => {
        const span = element('span', `${shade(task)} ${outcome}`);
        Object.assign(span.style, {
          left: `${(100 * start) / seconds}%`,
          width: `${(100 * (end - start)) / seconds}%`,
        });
        return Object.assign(span, { title: `${task}: ${outcome}, ${(end - start).toFixed(2)} s` });
      }),
    ),
  ]);
  const odd = ['refused', 'missed'].filter((outcome) =>
    lanes.some(({ spans }) => spans.some((span) => span.outcome === outcome)),
  );
  const keys = [...tasks.map((task) => [task, shade(task)]), ...odd.map((outcome) => [outcome, outcome])];
  return card(
    `Round ${round}`,
    `${seconds.toFixed(2)} s${cohort > lanes.length ? `, the slowest ${lanes.length} of ${cohort}` : ''}`,
    element('div', 'timeline', ...rows),
    element(
      'p',
      'keys muted',
      ...keys.map(([label, className]) => element('span', '', element('i', className), label)),
    ),
  );
}

function download(name: string, rows: () => string[][]): HTMLElement {
  const button = element('button', 'quiet', 'CSV');
  button.title = `Download ${name}`;
  button.addEventListener('click', () => {
    const text = rows().map((cells) => `${cells.map(inertCell).join(',')}\n`);
    const href = URL.createObjectURL(new Blob(text, { type: 'text/csv' }));
    Object.assign(element('a'), { href, download: name }).click();
    URL.revokeObjectURL(href);
  });
  return button;
}

export function clients({ clients: listed, population }: Report): HTMLElement {
  const names = [...new Set(listed.flatMap(({ metrics }) => Object.keys(metrics)))];
  const head = ['client', 'state', ...names];
  const exact = () => [
    head,
    ...listed.map(({ name, state, metrics }) => [name, state, ...names.map((each) => String(metrics[each] ?? ''))]),
  ];
  return card(
    population > listed.length ? `${listed.length} of ${counted(population, 'client')}` : 'Clients',
    download('clients.csv', exact),
    listed.length
      ? table(
          head,
          listed.map(({ name, state, metrics }) => [
            name,
            pill(state),
            ...names.map((each) => metric(each, metrics[each])),
          ]),
        )
      : element('p', 'muted', 'Nobody has joined yet.'),
  );
}

export function refusals({ history, refusals: open = [] }: Report): HTMLElement | undefined {
  const rows = [...history, { round: history.length + 1, refusals: open }]
    .flatMap(({ round, refusals: each = [] }) =>
      each.map(({ client, task, reason }) => [String(round), client, task, reason]),
    )
    .reverse();
  const head = ['round', 'client', 'task', 'why'];
  return rows.length
    ? card(
        'Refused replies',
        download('refusals.csv', () => [head, ...rows]),
        table(head, rows.slice(0, MAX_REFUSALS)),
      )
    : undefined;
}

export const jobs = (lines: readonly JobLine[]) =>
  card(
    'Jobs',
    undefined,
    table(
      ['job', 'state', 'method', 'rounds', ''],
      lines
        .toReversed()
        .map(({ name, state, method, round, rounds, note }) => [
          name,
          pill(state),
          method,
          `${round} of ${rounds}`,
          note,
        ]),
    ),
  );
