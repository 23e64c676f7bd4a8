import type { JobSummary, RoundTimeline, RunReport } from '../federation/report.js';
import { formatRoundCount, formatRoundOutOf, isEndless } from '../federation/schedule.js';
import { listCalibrationRows, listConfusionRows } from '../federation/score-tables.js';
import { escapeUntrustedCsvCell } from '../shared/csv-cell.js';
import { formatBytes, formatDuration, formatMetric, isHeadlineMetric, pluralize } from '../shared/format.js';
import { card, element, progressBar, statusPill, table } from './dom.js';

const MAX_REFUSALS = 50;

export function renderHeading({
  name,
  method,
  state,
  note,
  round,
  rounds,
  secureAggregation,
  dp,
}: RunReport): HTMLElement {
  const subtitle = [method, secureAggregation && 'secure aggregation', dp && 'differential privacy']
    .filter(Boolean)
    .join(' · ');
  return element(
    'section',
    'heading',
    element('div', 'title', element('h1', '', name), statusPill(state)),
    element('p', 'muted', `${subtitle} · ${round} of ${formatRoundCount(rounds)}`),
    !isEndless(rounds) && progressBar(round / rounds),
    note && element('p', `note ${state === 'failed' ? 'bad' : 'warn'}`, note),
  );
}

export function renderTiles({ round, history, kept, totals, present, population, dp }: RunReport): HTMLElement {
  const scoredRounds = kept ? [kept] : history;
  const latest: Record<string, number> = Object.assign({}, ...scoredRounds.map(({ metrics }) => metrics));
  const headline =
    Object.keys(latest).find(isHeadlineMetric) ??
    ['rmse', 'rmseMean', 'reward', 'loss', 'trainLoss'].find((name) => name in latest);
  const isMean = `${headline}Mean` in latest && !('testRows' in latest);
  const tile = (label: string, value: string, caption: string) =>
    element(
      'div',
      'card tile',
      element('span', 'muted', label),
      element('strong', '', value),
      element('span', 'muted', caption),
    );
  return element(
    'div',
    'tiles',
    headline &&
      tile(
        headline === 'passAt1' ? 'pass@1' : headline,
        formatMetric(headline, latest[headline]),
        `${isMean ? 'mean over clients, ' : ''}in round ${scoredRounds.findLast(({ metrics }) => headline in metrics)?.round}`,
      ),
    tile(
      'clients',
      (present ?? population).toLocaleString('en'),
      present === undefined ? 'took part' : `connected, of ${population.toLocaleString('en')}`,
    ),
    totals && tile('from clients', formatBytes(totals.bytesUp), `${formatBytes(totals.bytesDown)} to them`),
    dp &&
      tile(
        'epsilon',
        (latest.epsilon ?? 0).toFixed(2),
        `${dp.epsilon ? `of ${dp.epsilon}, ` : ''}at delta ${dp.delta.toExponential()}`,
      ),
    totals &&
      tile(
        'in rounds',
        formatDuration(totals.seconds),
        round ? `${formatDuration(totals.seconds / round)} each` : 'none finished',
      ),
  );
}

export function renderTimeline({ round, seconds, lanes, cohort }: RoundTimeline): HTMLElement {
  const tasks = [...new Set(lanes.flatMap(({ spans }) => spans.map(({ task }) => task)))];
  const taskClass = (task: string) => `task-${tasks.indexOf(task) % 4}`;
  const rows = lanes.flatMap(({ client, straggler, spans }) => [
    element('div', 'lane', element('span', 'name', client), straggler && statusPill('straggler')),
    element(
      'div',
      'track',
      ...spans.map(({ task, start, end, outcome }) => {
        const span = element('span', `${taskClass(task)} ${outcome}`);
        Object.assign(span.style, {
          left: `${(100 * start) / seconds}%`,
          width: `${(100 * (end - start)) / seconds}%`,
        });
        return Object.assign(span, { title: `${task}: ${outcome}, ${(end - start).toFixed(2)} s` });
      }),
    ),
  ]);
  const failureOutcomes = ['refused', 'missed'].filter((outcome) =>
    lanes.some(({ spans }) => spans.some((span) => span.outcome === outcome)),
  );
  const legend = [
    ...tasks.map((task) => [task, taskClass(task)]),
    ...failureOutcomes.map((outcome) => [outcome, outcome]),
  ];
  return card(
    `Round ${round}`,
    `${seconds.toFixed(2)} s${cohort > lanes.length ? `, the slowest ${lanes.length} of ${cohort}` : ''}`,
    element('div', 'timeline', ...rows),
    element(
      'p',
      'keys muted',
      ...legend.map(([label, className]) => element('span', '', element('i', className), label)),
    ),
  );
}

function renderCsvButton(name: string, rows: () => string[][]): HTMLElement {
  const button = element('button', 'quiet', 'CSV');
  button.title = `Download ${name}`;
  button.addEventListener('click', () => {
    const text = rows().map((cells) => `${cells.map(escapeUntrustedCsvCell).join(',')}\n`);
    const href = URL.createObjectURL(new Blob(text, { type: 'text/csv' }));
    Object.assign(element('a'), { href, download: name }).click();
    URL.revokeObjectURL(href);
  });
  return button;
}

export function renderClients({ clients: listed, population }: RunReport): HTMLElement {
  const metricNames = [...new Set(listed.flatMap(({ metrics }) => Object.keys(metrics)))];
  const head = ['client', 'state', ...metricNames];
  const csvRows = () => [
    head,
    ...listed.map(({ name, state, metrics }) => [
      name,
      state,
      ...metricNames.map((metricName) => String(metrics[metricName] ?? '')),
    ]),
  ];
  return card(
    population > listed.length ? `${listed.length} of ${pluralize(population, 'client')}` : 'Clients',
    renderCsvButton('clients.csv', csvRows),
    listed.length
      ? table(
          head,
          listed.map(({ name, state, metrics }) => [
            name,
            statusPill(state),
            ...metricNames.map((metricName) => formatMetric(metricName, metrics[metricName])),
          ]),
        )
      : element('p', 'muted', 'Nobody has joined yet.'),
  );
}

export function renderScoreTables({ tables: { confusion, calibration } = {} }: RunReport): HTMLElement | undefined {
  if (!confusion && !calibration) return undefined;
  const renderCard = (title: string, fileName: string, [head, ...rows]: string[][]) =>
    card(
      title,
      renderCsvButton(fileName, () => [head, ...rows]),
      table(head, rows),
    );
  return element(
    'div',
    'pair',
    confusion && renderCard('Confusion matrix', 'confusion.csv', listConfusionRows(confusion)),
    calibration && renderCard('Calibration', 'calibration.csv', listCalibrationRows(calibration)),
  );
}

export function renderRefusals({
  round: lastRound,
  history,
  refusals: current = [],
}: RunReport): HTMLElement | undefined {
  const rounds = [...history, { round: lastRound + 1, refusals: current }];
  const rows = rounds
    .flatMap(({ round, refusals = [] }) =>
      refusals.map(({ client, task, reason }) => [String(round), client, task, reason]),
    )
    .reverse();
  if (rows.length === 0) return undefined;
  const head = ['round', 'client', 'task', 'why'];
  return card(
    'Refused replies',
    renderCsvButton('refusals.csv', () => [head, ...rows]),
    table(head, rows.slice(0, MAX_REFUSALS)),
  );
}

export const renderJobs = (jobs: readonly JobSummary[]) =>
  card(
    'Jobs',
    undefined,
    table(
      ['job', 'state', 'method', 'rounds', ''],
      jobs
        .toReversed()
        .map(({ name, state, method, round, rounds, note }) => [
          name,
          statusPill(state),
          method,
          formatRoundOutOf(round, rounds, ' of '),
          note,
        ]),
    ),
  );
