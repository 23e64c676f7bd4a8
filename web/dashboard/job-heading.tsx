import type { JobView } from '../../federation/dashboard.js';
import { formatRoundCount, isEndless } from '../../federation/schedule.js';
import { pluralize } from '../../shared/format.js';
import { Notice } from '../components/notice.js';
import { ProgressBar } from '../components/progress-bar.js';
import { JobState } from './job-state.js';

export const JOB_HEADING_ID = 'job-name';

interface JobProps {
  readonly job: JobView;
  readonly isStale: boolean;
}

function StateNotice({ job: { state, note, round }, isStale }: JobProps) {
  const rounds = pluralize(round, 'round');
  const goOn = round > 0 ? `go on after round ${round}` : 'start it';
  switch (state) {
    case 'queued':
      return isStale ? null : <Notice title="Queued">It starts when the jobs ahead of it have ended.</Notice>;
    case 'starting':
      return isStale ? null : (
        <Notice tone="busy" title="Starting">
          The server is reading the job's files and preparing its model. A large model can take minutes.
        </Notice>
      );
    case 'finished':
      return (
        <Notice tone="good" title={`Finished after ${rounds}`}>
          {note} Its results and <code>report.html</code> are in its folder on the server.
        </Notice>
      );
    case 'failed':
      return (
        <Notice tone="bad" title={round > 0 ? `Failed after ${rounds}` : 'Failed before it finished a round'}>
          {note}
        </Notice>
      );
    case 'cancelled':
      return (
        <Notice title={round > 0 ? `Cancelled after ${rounds}` : 'Cancelled'}>Run the same job again to {goOn}.</Notice>
      );
    case 'interrupted':
      return (
        <Notice tone="warn" title="Interrupted">
          The server was stopped before this job ended. Start the server again to {goOn}.
        </Notice>
      );
    default:
      return null;
  }
}

export function JobHeading({ job, isStale }: JobProps) {
  const { name, method, round, rounds, secureAggregation, dp } = job;
  const facts = [
    method,
    secureAggregation && 'secure aggregation',
    dp && 'differential privacy',
    isEndless(rounds) ? `${pluralize(round, 'round')}, with no limit` : `${round} of ${formatRoundCount(rounds)}`,
  ];
  return (
    <section class={`stack tight job-heading ${job.state}`}>
      <div class="row">
        <h1 id={JOB_HEADING_ID} tabIndex={-1}>
          {name}
        </h1>
        <JobState job={job} isStale={isStale} />
      </div>
      <p class="muted">{facts.filter(Boolean).join(' · ')}</p>
      {!isEndless(rounds) && <ProgressBar label="Rounds finished" fraction={round / rounds} />}
      <div role="status">
        <StateNotice job={job} isStale={isStale} />
      </div>
    </section>
  );
}
