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

/**
 * Brings a new step into view, with the focus on its heading. A step that begins by itself, such as the end of the run, does
 * not take the focus from someone who is trying the model.
 */
function useStepFocus(stage: Stage): void {
  const previous = useRef(stage.name);
  useLayoutEffect(() => {
    const followsAction = stage.name === 'checking' || previous.current === 'checking';
    const hasLostFocus = previous.current !== 'loading' && document.activeElement === document.body;
    previous.current = stage.name;
    if (!followsAction && !hasLostFocus) return;
    const heading = document.getElementById('step');
    heading?.focus({ preventScroll: true });
    heading?.parentElement?.scrollIntoView({ block: 'nearest' });
  }, [stage.name, stage.name === 'blocked' && stage.obstacle]);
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
