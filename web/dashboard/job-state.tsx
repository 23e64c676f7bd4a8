import { hasEnded } from '../../federation/dashboard.js';
import { StatusPill } from '../components/status-pill.js';

interface JobStateProps {
  readonly job: { readonly state: string };
  /** Whether the server is out of reach, so that a job which had not ended may have since. */
  readonly isStale: boolean;
}

export const describeJobState = ({ job, isStale }: JobStateProps) =>
  isStale && !hasEnded(job) ? `last seen ${job.state}` : job.state;

export const JobState = (props: JobStateProps) => <StatusPill state={describeJobState(props)} />;
