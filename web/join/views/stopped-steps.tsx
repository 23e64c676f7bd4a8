import { GIVE_UP_MINUTES } from '../join-controller.js';
import type { Obstacle } from '../page-state.js';
import type { Visit, VisitEnd } from '../visit-store.js';
import { Problem, StepCard, type ViewProps, Warnings } from './parts.js';

type Wording = readonly [tone: string, title: string, text: string];

const ASK_FOR_LINK = 'Ask the organiser for a new link, and open it in this browser.';
const REVOKED: Wording = [
  'bad',
  'The organiser has removed this device',
  `It can no longer take part. ${ASK_FOR_LINK}`,
];

const OBSTACLES: Readonly<Record<Obstacle, Wording>> = {
  noLink: [
    'warn',
    'This page needs an invitation link',
    'Open the whole link that the organiser sent you, or ask them for one.',
  ],
  damagedLink: [
    'bad',
    'This link is not whole',
    'It may have been cut short in a message. Copy all of it, or ask the organiser for a new one.',
  ],
  unknown: ['bad', 'This link does not work', `The server does not know it. ${ASK_FOR_LINK}`],
  expired: ['bad', 'This link has expired', ASK_FOR_LINK],
  revoked: ['bad', 'This link has been withdrawn', ASK_FOR_LINK],
  used: [
    'bad',
    'This link has already been used',
    'If that was you, open it in the browser that you used then. Otherwise ask the organiser for a new one.',
  ],
  keyRevoked: REVOKED,
  insecure: [
    'bad',
    'This connection is not secure',
    'A browser can train only on a page that it has loaded over https. Tell the organiser.',
  ],
  noStorage: [
    'bad',
    'This page cannot use its storage',
    'Allow this site to store data, or clear what it has stored in the settings of your browser. Then reload the page.',
  ],
  otherTab: [
    'warn',
    'This page is open in another tab',
    'Go on in that tab. If you close it, this one takes over by itself.',
  ],
  unreachable: [
    'warn',
    'The server does not answer',
    'Check your connection. This page keeps trying. If the run has ended, its server may have shut down: ask the organiser.',
  ],
  noJob: [
    '',
    'There is no job yet',
    'Your link works. Keep this page open, and it shows the job as soon as the organiser starts one.',
  ],
  jobEnded: [
    '',
    'This run has ended',
    'There is nothing left to train. Ask the organiser whether another run will follow.',
  ],
  unsupported: [
    'warn',
    'A browser cannot take part in this job',
    'It needs the Covey program on your computer. Ask the organiser how to join with that.',
  ],
  deleted: [
    'good',
    'Everything that this page stored is deleted',
    'What was sent earlier stays with the organiser. You can close this tab. To take part again, you may need a new link.',
  ],
};

export function BlockedStep({ obstacle }: { readonly obstacle: Obstacle }) {
  const [tone, title, text] = OBSTACLES[obstacle];
  return (
    <StepCard title={title} tone={tone}>
      <p>{text}</p>
    </StepCard>
  );
}

const ENDS: Readonly<Record<VisitEnd['reason'], Wording>> = {
  finished: ['good', 'The run has finished', 'Thank you for taking part.'],
  left: ['', 'You have left the run', 'Nothing more is sent. What was sent before stays with the organiser.'],
  cancelled: ['warn', 'The organiser has cancelled the run', 'There is nothing more for you to do.'],
  failed: ['bad', 'The run has failed on the server', 'Ask the organiser whether it will be started again.'],
  revoked: REVOKED,
  replaced: ['warn', 'The server no longer has your run', 'Ask the organiser whether there is a new one.'],
  unreachable: [
    'warn',
    'The run seems to be over',
    `Its server has not answered for ${GIVE_UP_MINUTES} minutes, so this page has stopped. If the server comes back, you can join again here.`,
  ],
  error: ['bad', 'Training has stopped on this device', 'If this happens again, tell the organiser.'],
};

export function EndedStep({ state, controller, visit, end }: ViewProps & { visit: Visit; end: VisitEnd }) {
  const [tone, title, text] = ENDS[end.reason];
  const { offer, model, warnings } = state;
  const hasFailed = end.reason === 'failed' || end.reason === 'error';
  return (
    <StepCard title={title} tone={tone}>
      {hasFailed && end.detail && <Problem title="What went wrong" message={end.detail} dataName={visit.dataName} />}
      <p>
        {text} The copy of your data has been deleted from this browser.
        {end.reason === 'finished' && !model && ' This job gives no model to those who take part.'}
      </p>
      <Warnings warnings={warnings} dataName={visit.dataName} />
      {offer && (
        <div class="row">
          <button type="button" onClick={() => controller.joinAgain()}>
            {offer.job.runId === visit.job?.runId ? 'Join again' : 'See the next job'}
          </button>
        </div>
      )}
    </StepCard>
  );
}
