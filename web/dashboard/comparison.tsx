import type { JobView } from '../../federation/dashboard.js';
import {
  findBetterDirection,
  formatScore,
  isBookkeepingMetric,
  isPercentMetric,
  isUncertaintyMetric,
  labelMetric,
} from '../../federation/metrics/descriptions.js';
import { collectLatestMetrics, findHeadline } from '../../federation/metrics/headline.js';
import { formatBytes, formatDuration } from '../../shared/format.js';
import { Card } from '../components/card.js';
import { CsvButton } from '../components/download.js';
import { Notice } from '../components/notice.js';
import { nameColumn, numberColumn, Table } from '../components/table.js';

interface ComparisonProps {
  readonly job: JobView;
  readonly other: JobView;
}

/** These can change which rows are held out for testing, or what is measured on them. */
const TEST_SETTING = /^(seed$|data\.|evaluate\.(?!every$)|server\.)/;

function listScores({ job, other }: ComparisonProps) {
  const [own, others] = [job, other].map(collectLatestMetrics);
  const names = Object.keys({ ...own, ...others });
  const scores = names.filter(
    (name) => name === 'epsilon' || !(isBookkeepingMetric(name) || isUncertaintyMetric(name, names)),
  );
  const headlines = [job, other].flatMap((run) => findHeadline(run)?.name ?? []);
  return [...new Set([...headlines, ...scores])].map((name) => ({ name, own: own[name], others: others[name] }));
}

function Difference({ name, own, others }: { name: string; own?: number; others?: number }) {
  if (typeof own !== 'number' || typeof others !== 'number') return null;
  if (formatScore(name, own) === formatScore(name, others)) return <span class="muted">same</span>;
  const size = formatScore(name, Math.abs(own - others));
  const direction = findBetterDirection(name);
  const isBetter = direction === (own > others ? 'higher' : 'lower');
  return (
    <>
      {own > others ? '+' : '−'}
      {isPercentMetric(name) ? size.replace('%', ' points') : size}{' '}
      {direction && <span class={`pill ${isBetter ? 'good' : 'warn'}`}>{isBetter ? 'better' : 'worse'}</span>}
    </>
  );
}

const COSTS: Record<string, (job: JobView) => string | undefined> = {
  Rounds: ({ round }) => String(round),
  'Time in rounds': ({ totals }) => totals && formatDuration(totals.seconds),
  'Sent by sites': ({ totals }) => totals && formatBytes(totals.bytesUp),
};

const listSiteNames = ({ clients }: JobView) => clients.map(({ name }) => name).join();

/** Two jobs' latest scores and costs, and the settings in which they differ. */
export function Comparison({ job, other }: ComparisonProps) {
  const scores = listScores({ job, other });
  const keys = Object.keys({ ...job.settings, ...other.settings }).filter(
    (key) => job.settings[key] !== other.settings[key],
  );
  const mayDifferInTestRows = keys.some((key) => TEST_SETTING.test(key)) || listSiteNames(job) !== listSiteNames(other);
  const csvRows = scores.map(({ name, own, others }) => [name, String(own ?? ''), String(others ?? '')]);
  return (
    <div class="columns job-comparison">
      <Card
        title="Comparison"
        aside={<CsvButton fileName="comparison.csv" rows={[['metric', job.name, other.name], ...csvRows]} />}
      >
        <p class="muted">
          Compared with <b>{other.name}</b>, whose curves are dashed.
        </p>
        {mayDifferInTestRows && job.round > 0 && other.round > 0 && (
          <Notice tone="warn">
            These jobs differ in their sites or data settings, so their scores may be of different rows.
          </Notice>
        )}
        <Table
          label="Scores of both jobs"
          columns={['Metric', ...['This job', 'Other job', 'Difference'].map(numberColumn)]}
          rows={[
            ...scores.map((score) => [
              labelMetric(score.name),
              formatScore(score.name, score.own),
              formatScore(score.name, score.others),
              <Difference {...score} />,
            ]),
            ...Object.entries(COSTS).map(([label, format]) => [label, format(job), format(other), '']),
          ]}
        />
      </Card>
      <Card title="Settings that differ">
        {keys.length > 0 ? (
          <Table
            label="Settings that differ"
            columns={['Setting', 'This job', 'Other job'].map(nameColumn)}
            rows={keys.map((key) => [key, job.settings[key] ?? '–', other.settings[key] ?? '–'])}
          />
        ) : (
          <p class="muted">The two jobs have the same settings.</p>
        )}
      </Card>
    </div>
  );
}
