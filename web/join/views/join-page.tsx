import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { Page } from '../../components/page.js';
import { ProgressBar } from '../../components/progress-bar.js';
import type { Stage } from '../page-state.js';
import type { TrainingChoices } from '../visit-store.js';
import { ChooseStep } from './choose-step.js';
import { ConsentStep } from './consent-step.js';
import { DataRequestCard } from './data-request.js';
import { getPageTitle, JobIntro } from './job-intro.js';
import { ModelCard } from './model-card.js';
import { StepCard, Value, type ViewProps } from './parts.js';
import { ScoresCard } from './scores-card.js';
import { BlockedStep, EndedStep } from './stopped-steps.js';
import { StorageCard } from './storage-card.js';
import { TrainingStep } from './training-step.js';

/** When a step ends, the control that had the focus goes with it. The next step's heading then takes the focus, and so comes into view. */
function useStepFocus({ name, ...details }: Stage): void {
  const hasActed = useRef(false);
  useLayoutEffect(() => {
    if (hasActed.current && document.activeElement === document.body) {
      const heading = document.getElementById('step');
      heading?.focus({ preventScroll: true });
      heading?.parentElement?.scrollIntoView({ block: 'nearest' });
    }
    hasActed.current ||= name !== 'loading';
  }, [name, 'obstacle' in details && details.obstacle]);
}

function CurrentStep(props: ViewProps) {
  const [choices, setChoices] = useState<TrainingChoices>({ backend: 'auto' });
  const { stage, offer, visit, activity } = props.state;
  switch (stage.name) {
    case 'blocked':
      return <BlockedStep obstacle={stage.obstacle} />;
    case 'consent':
      return <ConsentStep {...props} {...stage} />;
    case 'training':
      return visit && <TrainingStep {...props} visit={visit} />;
    case 'ended':
      return visit?.end && <EndedStep {...props} visit={visit} end={visit.end} />;
    case 'checking':
      return (
        <StepCard key="checking" title="Checking your data">
          <p role="status">
            <Value>{stage.dataName}</Value> is being read on this device.
            {activity.name === 'offline' &&
              ' The server does not answer. Check your connection. This page keeps trying.'}
          </p>
          <ProgressBar label="Checking" />
          <div class="row">
            <button type="button" onClick={() => props.controller.leave()}>
              Cancel
            </button>
          </div>
        </StepCard>
      );
    default:
      if (stage.name === 'choose' && offer)
        return <ChooseStep {...props} offer={offer} choices={choices} onChoices={setChoices} />;
      return (
        <StepCard key="loading" title="Checking your link">
          <ProgressBar label="Loading" />
        </StepCard>
      );
  }
}

export function JoinPage(props: ViewProps) {
  const { stage, offer, visit, model, hasKey } = props.state;
  const isChoosing = stage.name === 'choose' || stage.name === 'checking';
  const isOwnRun = stage.name === 'training' || stage.name === 'ended';
  const isDeciding = stage.name === 'checking' || stage.name === 'consent';
  const job = isOwnRun ? visit?.job : offer?.job;
  useStepFocus(stage);
  return (
    <Page title={getPageTitle(job)} banner={<span>{location.host}</span>} narrow>
      <JobIntro job={job} isNewcomer={isChoosing} />
      {isChoosing && job?.request && <DataRequestCard request={job.request} />}
      <div data-stage={stage.name}>
        <CurrentStep {...props} />
      </div>
      {isOwnRun && visit && <ScoresCard visit={visit} />}
      {model && !isDeciding && <ModelCard {...props} model={model} />}
      {(visit || model || hasKey) && !isDeciding && <StorageCard {...props} />}
      {(isChoosing || isDeciding) && (
        <p class="muted small">
          This page comes from the organiser's server, and can read the data that you choose. Go on only if you trust
          them.
        </p>
      )}
    </Page>
  );
}
