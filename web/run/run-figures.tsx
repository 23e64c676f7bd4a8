import { formatScore, labelMetric } from '../../federation/metrics/descriptions.js';
import { collectLatestMetrics, findHeadline, type ScoredRun } from '../../federation/metrics/headline.js';
import type { RunReport } from '../../federation/report.js';
import { formatBytes, formatDuration } from '../../shared/format.js';
import { Figure, Figures } from '../components/figures.js';

export const formatInterval = (name: string, [low, high]: readonly [number, number]) =>
  `${formatScore(name, low)} to ${formatScore(name, high)}`;

export function HeadlineFigure({ run }: { readonly run: ScoredRun }) {
  const headline = findHeadline(run);
  if (!headline) return null;
  const { name, value, interval, round, isMeanOverSites } = headline;
  const facts = [
    isMeanOverSites && 'mean over sites',
    `in round ${round}`,
    interval && `95% interval ${formatInterval(name, interval)}`,
  ];
  return (
    <Figure
      label={labelMetric(name.replace(/Mean$/, ''))}
      value={formatScore(name, value)}
      caption={facts.filter(Boolean).join(', ')}
    />
  );
}

export function EpsilonFigure({ spent, budget, delta }: { spent: number; budget?: number; delta: number }) {
  const caption = `${budget ? `of ${budget}, ` : ''}at delta ${delta.toExponential()}`;
  return <Figure label="Epsilon spent" value={spent.toFixed(2)} caption={caption} />;
}

export function CostFigures({ totals, round }: Pick<RunReport, 'totals' | 'round'>) {
  if (!totals || round === 0) return null;
  const { bytesUp, bytesDown, seconds } = totals;
  return (
    <>
      <Figure label="Sent by sites" value={formatBytes(bytesUp)} caption={`${formatBytes(bytesDown)} sent to them`} />
      <Figure
        label="Time in rounds"
        value={formatDuration(seconds)}
        caption={`${formatDuration(seconds / round)} each`}
      />
    </>
  );
}

export function RunFigures({ report }: { readonly report: RunReport }) {
  const { round, totals, present, population, dp } = report;
  return (
    <Figures>
      <HeadlineFigure run={report} />
      <Figure
        label="Sites"
        value={(present ?? population).toLocaleString('en')}
        caption={present === undefined ? 'joined' : `connected, of ${population.toLocaleString('en')}`}
      />
      {dp && <EpsilonFigure spent={collectLatestMetrics(report).epsilon ?? 0} budget={dp.epsilon} delta={dp.delta} />}
      <CostFigures totals={totals} round={round} />
    </Figures>
  );
}
