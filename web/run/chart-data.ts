import type { ReportedRound, RunReport } from '../../federation/report.js';
import { formatBytes } from '../../shared/format.js';
import type { ChartData, Point } from '../components/chart.js';

const formatPercent = (value: number) => `${Number((100 * value).toFixed(1))}%`;
const formatNumber = (value: number) => String(Number(value.toPrecision(3)));

/** Builds the charts for which the run has data. */
export function buildChartData({ history }: RunReport): ChartData[] {
  const line = (label: string, getValue: (round: ReportedRound) => number | undefined) => ({
    label,
    points: history.flatMap((round): Point[] => {
      const value = getValue(round);
      return typeof value === 'number' ? [[round.round, value]] : [];
    }),
  });
  const metricLines = (labels: Record<string, string>) =>
    Object.entries(labels).map(([name, label]) => line(label, ({ metrics }) => metrics[name]));
  const clients = [...new Set(history.flatMap(({ clientMetrics }) => Object.keys(clientMetrics)))].sort();
  const clientLines = (name: string) =>
    clients.map((client) => line(client, ({ clientMetrics }) => clientMetrics[client]?.[name]));
  const clientLinesOrTotal = (name: string, total: string) =>
    clients.length ? clientLines(name) : metricLines({ [total]: 'all clients' });

  // Where nothing is pooled, `accuracy` and its like repeat the means over clients.
  const hasOnlyMeans = history.every(({ metrics }) => !('testRows' in metrics));
  const pooledAndMean = (name: string, label: string) => {
    const hasMean = history.some(({ metrics }) => `${name}Mean` in metrics);
    return { ...(!(hasMean && hasOnlyMeans) && { [name]: label }), [`${name}Mean`]: `${label}, mean over clients` };
  };

  const charts: ChartData[] = [
    {
      title: 'Accuracy',
      formatValue: formatPercent,
      lines: metricLines({
        ...pooledAndMean('accuracy', 'accuracy'),
        validationAccuracy: 'validation',
        accuracyWorst: 'worst client',
        passAt1: 'pass@1',
        validationPassAt1: 'validation pass@1',
        serverPassAt1: "server's pass@1",
      }),
    },
    {
      title: 'Area under the curve',
      formatValue: formatNumber,
      lines: metricLines({
        ...pooledAndMean('auc', 'ROC'),
        prAuc: 'precision-recall',
        validationAuc: 'ROC, validation',
      }),
    },
    {
      title: 'Error',
      formatValue: formatNumber,
      lines: metricLines({
        ...pooledAndMean('rmse', 'RMSE'),
        mae: 'MAE',
        validationRmse: 'RMSE, validation',
        persistenceRmse: 'RMSE of persistence',
      }),
    },
    {
      title: 'Overlap',
      formatValue: formatNumber,
      lines: metricLines({ dice: 'Dice', iou: 'IoU', microF1: 'micro F1' }),
    },
    {
      title: 'Loss',
      formatValue: formatNumber,
      lines: metricLines({ trainLoss: 'training', validationLoss: 'validation', ...pooledAndMean('loss', 'test') }),
    },
    { title: 'Reward', formatValue: formatNumber, lines: metricLines({ reward: 'mean reward' }) },
    { title: "Each agent's capability", formatValue: formatPercent, lines: clientLines('capability') },
    {
      title: 'Samples that the server learnt from',
      formatValue: formatNumber,
      fromZero: true,
      lines: clientLinesOrTotal('toServer', 'toServer'),
    },
    {
      title: 'Samples that clients learnt from',
      formatValue: formatNumber,
      fromZero: true,
      lines: clientLinesOrTotal('toClient', 'toClients'),
    },
    { title: 'Privacy spent', formatValue: formatNumber, fromZero: true, lines: metricLines({ epsilon: 'epsilon' }) },
    {
      title: 'Bytes in a round',
      formatValue: formatBytes,
      fromZero: true,
      lines: [line('to clients', ({ bytesDown }) => bytesDown), line('from clients', ({ bytesUp }) => bytesUp)],
    },
    {
      title: 'Seconds in a round',
      formatValue: formatNumber,
      fromZero: true,
      lines: [line('seconds', ({ seconds }) => seconds)],
    },
  ];
  return charts
    .map((chart) => ({
      ...chart,
      lines: chart.lines.filter(({ points }) => points.length > 0),
    }))
    .filter(({ lines }) => lines.length > 0);
}
