import { formatRoundOutOf, isEndless } from '../../../federation/schedule.js';
import { formatBytes } from '../../../shared/format.js';
import { ProgressBar } from '../../components/progress-bar.js';
import { GIVE_UP_MINUTES } from '../join-controller.js';
import type { Activity } from '../page-state.js';
import type { Visit } from '../visit-store.js';
import { StepCard, Value, type ViewProps, Warnings } from './parts.js';

interface Status {
  readonly title: string;
  readonly text: string;
  readonly tone?: string;
}

const KEEP_OPEN = 'Keep this tab open. You can use other tabs meanwhile.';

function describeWait({ job, scores }: Visit): string {
  const hasBegun = job?.schema !== undefined || scores.length > 0;
  return !job || hasBegun || job.clientCount === 1
    ? `This device starts when the server calls on it. ${KEEP_OPEN}`
    : `The first round needs ${job.clientCount} devices, and starts by itself. ${KEEP_OPEN}`;
}

function describeStatus(activity: Activity, visit: Visit): Status {
  if (visit.paused)
    return {
      title: 'Paused',
      text: 'Nothing is computed, and none of your data is sent, until you resume.',
      tone: 'warn',
    };
  switch (activity.name) {
    case 'connecting':
      return { title: 'Connecting', text: 'This device is getting ready, and contacting the server.' };
    case 'offline':
      return {
        title: 'The server does not answer',
        text: `Either this device is offline, or the run has ended and its server has shut down. Check your connection. This page keeps trying for ${GIVE_UP_MINUTES} minutes, and then deletes its copy of your data. Leave to do that now.`,
        tone: 'warn',
      };
    case 'waiting':
      return { title: 'You have joined, and are waiting for a round', text: describeWait(visit) };
    default:
      return { title: 'Training', text: KEEP_OPEN };
  }
}

function describeProgress(activity: Activity, rounds: number): { text: string; fraction?: number } | undefined {
  if (activity.name === 'downloading') {
    const { doneBytes, totalBytes } = activity;
    const text = `Downloading the model: ${formatBytes(doneBytes)} of ${formatBytes(totalBytes)}.`;
    return { text, fraction: doneBytes / totalBytes };
  }
  if (!('round' in activity)) return undefined;
  const progress = activity.name === 'working' ? activity.progress : undefined;
  const texts = {
    working: progress
      ? `${progress.computingFeatures ? 'reading example' : 'step'} ${progress.step} of ${progress.steps}.`
      : 'this device is working.',
    sent: 'this device has done its part, and waits for the others.',
    late: 'it closed before this device had finished. A later round may take it again.',
    refused: 'it went without this device.',
  };
  const round = Math.max(1, activity.round);
  const doneRounds = round - 1 + (progress ? progress.step / progress.steps : 0);
  const text = `Round ${formatRoundOutOf(round, rounds, ' of ')}: ${texts[activity.name]}`;
  return { text, fraction: isEndless(rounds) ? undefined : doneRounds / rounds };
}

export function TrainingStep({
  state: { activity, engine, warnings },
  controller,
  visit,
}: ViewProps & { visit: Visit }) {
  const { title, text, tone } = describeStatus(activity, visit);
  const progress = visit.paused ? undefined : describeProgress(activity, visit.job?.rounds ?? Infinity);
  return (
    <StepCard title={title} tone={tone}>
      <p role="status">{text}</p>
      {progress && (
        <div class="stack tight">
          <ProgressBar label="Progress" fraction={progress.fraction} />
          <p id="progress">{progress.text}</p>
        </div>
      )}
      <Warnings warnings={warnings} dataName={visit.dataName} />
      <div class="row">
        <button
          id="pause"
          type="button"
          class={visit.paused ? 'primary' : ''}
          onClick={() => controller.setPaused(!visit.paused)}
        >
          {visit.paused ? 'Resume' : 'Pause'}
        </button>
        <button id="leave" type="button" onClick={() => controller.leave()}>
          Leave
        </button>
      </div>
      <p class="muted small">
        Your data is <Value>{visit.dataName}</Value>.{' '}
        {engine && (
          <span id="device">
            Computing on the {engine.backend === 'webgpu' ? 'GPU' : 'CPU'} ({engine.device}).
          </span>
        )}
      </p>
    </StepCard>
  );
}
