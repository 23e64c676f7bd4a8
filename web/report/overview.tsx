import type { FinalReport } from '../../federation/final-report.js';
import { formatRoundCount, isEndless } from '../../federation/schedule.js';
import { pluralize } from '../../shared/format.js';
import { Figure, Figures } from '../components/figures.js';
import { Notice } from '../components/notice.js';
import { StatusPill } from '../components/status-pill.js';
import { CostFigures, EpsilonFigure, HeadlineFigure } from '../run/run-figures.js';

const ENDINGS: Record<string, string> = { failed: 'failed', cancelled: 'was cancelled', interrupted: 'was stopped' };

function Ending({ report: { state, note, round } }: { readonly report: FinalReport }) {
  if (state === 'finished') return note ? <Notice>{note}</Notice> : null;
  const when = round > 0 ? `after round ${round}` : 'before it finished a round';
  return (
    <Notice tone={state === 'failed' ? 'bad' : 'warn'} title={`The run ${ENDINGS[state]} ${when}.`}>
      {state === 'interrupted' ? 'Repeat its command to go on.' : note}
    </Notice>
  );
}

function SitesFigure({ report }: { readonly report: FinalReport }) {
  const { siteCount, contributorCount, round, totals } = report;
  if (contributorCount === undefined || !totals?.clients)
    return <Figure label="Sites" value={siteCount.toLocaleString('en')} caption="joined" />;
  const perRound = totals.clients / round;
  const caption = [
    `of ${siteCount.toLocaleString('en')} that joined`,
    perRound < contributorCount && `${Number(perRound.toFixed(1))} in a round`,
  ];
  return (
    <Figure
      label="Sites that took part"
      value={contributorCount.toLocaleString('en')}
      caption={caption.filter(Boolean).join(', ')}
    />
  );
}

/** What ran, how it ended, and its main figures. */
export function Overview({ report }: { readonly report: FinalReport }) {
  const { name, state, method, round, rounds, isSimulation, backend, privacy, totals } = report;
  const facts = [
    method,
    round === rounds || isEndless(rounds) ? pluralize(round, 'round') : `${round} of ${formatRoundCount(rounds)}`,
    isSimulation ? `simulated on ${backend}` : 'deployed',
    privacy.secureAggregation && 'secure aggregation',
    privacy.dp && 'differential privacy',
  ];
  return (
    <>
      <div class="stack tight">
        <div class="row">
          <h1>{name}</h1>
          <StatusPill state={state} />
        </div>
        <p class="muted">{facts.filter(Boolean).join(' · ')}</p>
        <Ending report={report} />
      </div>
      <Figures>
        <HeadlineFigure run={report} />
        <SitesFigure report={report} />
        {privacy.dp && (
          <EpsilonFigure spent={privacy.dp.epsilon ?? 0} budget={privacy.dp.budget} delta={privacy.dp.delta} />
        )}
        <CostFigures totals={totals} round={round} />
      </Figures>
    </>
  );
}
