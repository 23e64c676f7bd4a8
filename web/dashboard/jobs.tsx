import { hasEnded, type JobSummary } from '../../federation/dashboard.js';
import { formatScore, labelMetric } from '../../federation/metrics/descriptions.js';
import { formatRoundOutOf } from '../../federation/schedule.js';
import { Card } from '../components/card.js';
import { Notice } from '../components/notice.js';
import { nameColumn, numberColumn, Table } from '../components/table.js';
import type { JobSelection } from './hooks.js';
import { describeJobState, JobState } from './job-state.js';

export interface JobChoiceProps {
  readonly jobs: readonly JobSummary[];
  readonly selection: JobSelection;
  readonly isStale: boolean;
  onSelect(selection: JobSelection): void;
}

/** Opening the job that is being compared swaps the two. */
const withJob = ({ job, compare }: JobSelection, name: string): JobSelection => ({
  job: name,
  compare: compare === name ? job : compare,
});

export function JobPicker({ jobs, selection, isStale, onSelect }: JobChoiceProps) {
  const toOption = (job: JobSummary) => (
    <option key={job.name} value={job.name}>
      {job.name} ({describeJobState({ job, isStale })})
    </option>
  );
  const latestFirst = jobs.toReversed();
  return (
    <nav class="job-picker" aria-label="Jobs">
      <div>
        <label for="job">Job</label>
        <select
          id="job"
          value={selection.job}
          onChange={({ currentTarget }) => onSelect(withJob(selection, currentTarget.value))}
        >
          {latestFirst.map(toOption)}
        </select>
      </div>
      <div>
        <label for="compare">Compare with</label>
        <select
          id="compare"
          value={selection.compare ?? ''}
          onChange={({ currentTarget }) => onSelect({ ...selection, compare: currentTarget.value || undefined })}
        >
          <option value="">No other job</option>
          {latestFirst.filter(({ name }) => name !== selection.job).map(toOption)}
        </select>
      </div>
    </nav>
  );
}

/** A page stays on a job that has ended, and points to the one that the server has gone on to. */
export function ActiveJobNotice({ jobs, selection, isStale, onSelect }: JobChoiceProps) {
  const active = jobs.find((job) => !hasEnded(job));
  if (!active || isStale || [selection.job, selection.compare].includes(active.name)) return null;
  return (
    <Notice tone="busy">
      <span class="row">
        <span>
          <b>{active.name}</b> is {active.state === 'queued' ? 'next' : active.state}.
        </span>
        <button type="button" class="small" onClick={() => onSelect(withJob(selection, active.name))}>
          Open it
        </button>
      </span>
    </Notice>
  );
}

export function JobTable({ jobs, selection, isStale, onSelect }: JobChoiceProps) {
  const latestFirst = jobs.toReversed();
  const toRow = (job: JobSummary) => {
    const { name, method, round, rounds, headline } = job;
    const isOpen = name === selection.job;
    return [
      <button type="button" class="link" aria-current={isOpen} onClick={() => onSelect(withJob(selection, name))}>
        {name}
      </button>,
      <JobState job={job} isStale={isStale} />,
      method,
      formatRoundOutOf(round, rounds, ' of '),
      headline && (
        <>
          <span class="muted">{labelMetric(headline.name)}</span> {formatScore(headline.name, headline.value)}
        </>
      ),
      !isOpen && (
        <button
          type="button"
          class="small"
          aria-label={`Compare with ${name}`}
          onClick={() => onSelect({ ...selection, compare: name })}
        >
          Compare
        </button>
      ),
    ];
  };
  return (
    <Card title="All jobs">
      <Table
        label="All jobs"
        columns={[nameColumn('Job'), 'State', 'Method', ...['Rounds', 'Score', 'Action'].map(numberColumn)]}
        rowKeys={latestFirst.map(({ name }) => name)}
        rows={latestFirst.map(toRow)}
      />
    </Card>
  );
}
