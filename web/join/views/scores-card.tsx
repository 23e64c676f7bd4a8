import { findBetterDirection, formatScore, labelMetric } from '../../../federation/metrics/descriptions.js';
import { chooseHeadlineMetric } from '../../../federation/metrics/headline.js';
import { pluralize } from '../../../shared/format.js';
import { Card } from '../../components/card.js';
import { Chart } from '../../components/chart.js';
import { Figure, Figures } from '../../components/figures.js';
import type { RoundScores, Visit } from '../visit-store.js';

const EXPLANATIONS: Readonly<Record<string, string>> = {
  accuracy: 'Accuracy is how often the model is right.',
  rmse: 'RMSE is the typical size of an error, in the unit of the column to predict.',
  loss: 'Loss measures how unexpected your data is to the model.',
};
/** With fewer rows than this, one row moves an accuracy by over two points. */
const FEW_ROWS = 50;

function describeRows({ rows, heldOut }: RoundScores): string {
  const examples = rows === undefined ? 'examples' : pluralize(rows, 'example');
  const caution = rows !== undefined && rows < FEW_ROWS ? ' With so few, the score is only a rough guide.' : '';
  return heldOut
    ? `It is measured on ${examples} of yours that the model does not train on.${caution}`
    : `It is measured on ${examples} that the model also trains on, so new data may score worse.`;
}

const describeRound = (round: number) => (round === 0 ? 'Before training' : `After round ${round}`);

/** How the model does on the person's own data, round by round. */
export function ScoresCard({ visit: { scores, job } }: { readonly visit: Visit }) {
  const name = chooseHeadlineMetric(scores.at(-1)?.metrics ?? {}, job);
  if (!name) return null;
  const scored = scores.filter(({ metrics }) => name in metrics);
  const [first] = scored;
  const latest = scored[scored.length - 1];
  const label = labelMetric(name);
  const direction = findBetterDirection(name);
  const formatValue = (value: number) => formatScore(name, value);
  const points = scored.map(({ round, metrics }) => [round, metrics[name]] as const);
  return (
    <Card title="How the model does on your data">
      <Figures>
        <Figure label={label} value={formatValue(latest.metrics[name])} caption={describeRound(latest.round)} />
        {first !== latest && (
          <Figure label="At first" value={formatValue(first.metrics[name])} caption={describeRound(first.round)} />
        )}
      </Figures>
      {points.length > 2 && (
        <Chart chart={{ title: `${label} on your data`, lines: [{ label, points }], formatValue }} />
      )}
      <p class="muted small">
        {EXPLANATIONS[name]} {direction && `${direction === 'higher' ? 'Higher' : 'Lower'} is better.`}{' '}
        {describeRows(latest)}
      </p>
    </Card>
  );
}
