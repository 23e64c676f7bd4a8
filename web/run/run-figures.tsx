import type { RunReport } from '../../federation/report.js';
import { formatBytes, formatDuration, formatMetric, isHeadlineMetric } from '../../shared/format.js';
import { Figure, Figures } from '../components/figures.js';

export function RunFigures({ report }: { readonly report: RunReport }) {
  const { round, history, kept, totals, present, population, dp } = report;
  const scoredRounds = kept ? [kept] : history;
  const latest: Record<string, number> = Object.assign({}, ...scoredRounds.map(({ metrics }) => metrics));
  const headline =
    Object.keys(latest).find(isHeadlineMetric) ??
    ['rmse', 'rmseMean', 'reward', 'loss', 'trainLoss'].find((name) => name in latest);
  const isMean = `${headline}Mean` in latest && !('testRows' in latest);
  return (
    <Figures>
      {headline && (
        <Figure
          label={headline === 'passAt1' ? 'pass@1' : headline}
          value={formatMetric(headline, latest[headline])}
          caption={`${isMean ? 'mean over clients, ' : ''}in round ${scoredRounds.findLast(({ metrics }) => headline in metrics)?.round}`}
        />
      )}
      <Figure
        label="clients"
        value={(present ?? population).toLocaleString('en')}
        caption={present === undefined ? 'took part' : `connected, of ${population.toLocaleString('en')}`}
      />
      {totals && (
        <Figure
          label="from clients"
          value={formatBytes(totals.bytesUp)}
          caption={`${formatBytes(totals.bytesDown)} to them`}
        />
      )}
      {dp && (
        <Figure
          label="epsilon"
          value={(latest.epsilon ?? 0).toFixed(2)}
          caption={`${dp.epsilon ? `of ${dp.epsilon}, ` : ''}at delta ${dp.delta.toExponential()}`}
        />
      )}
      {totals && (
        <Figure
          label="in rounds"
          value={formatDuration(totals.seconds)}
          caption={round ? `${formatDuration(totals.seconds / round)} each` : 'none finished'}
        />
      )}
    </Figures>
  );
}
