import { mean, range } from '../../shared/records.js';
import type { Experiment } from './plan.js';
import type { Result } from './run.js';

const WIDTH = 300;
const HEIGHT = 200;
const MARGIN = 45;
const LEGEND = 230;
const ACROSS = 3;
/** Okabe and Ito's palette, which colour-blind readers can tell apart. Later arms repeat it dashed. */
const COLOURS = ['#0072b2', '#d55e00', '#009e73', '#cc79a7', '#e69f00', '#56b4e9', '#000000'];

const escaped = (content: string | number) => String(content).replaceAll('&', '&amp;').replaceAll('<', '&lt;');

const text = (x: number, y: number, content: string | number, anchor = 'start') =>
  `<text x="${x}" y="${y}" text-anchor="${anchor}">${escaped(content)}</text>`;

const line = (points: number[][], style: string) =>
  `<polyline fill="none" ${style} points="${points.map((point) => point.map((value) => value.toFixed(1))).join(' ')}"/>`;

const styleOf = (arm: number) =>
  `stroke="${COLOURS[arm % COLOURS.length]}" stroke-width="2" stroke-dasharray="${arm < COLOURS.length ? 'none' : '5 3'}"`;

function panel(title: string, curves: number[][][]): string {
  const points = curves.flat();
  const rounds = Math.max(1, ...points.map(([round]) => round));
  const low = Math.floor(Math.min(0.9, ...points.map(([, share]) => share)) * 10);
  const high = Math.max(low + 1, ...points.map(([, share]) => Math.ceil(share * 10)));
  const y = (share: number) => (HEIGHT * (high - 10 * share)) / (high - low);
  const grid = range(high - low + 1).map((i) => (low + i) / 10);
  return [
    text(WIDTH / 2, -12, title, 'middle'),
    ...grid.map(
      (level) =>
        line(
          [
            [0, y(level)],
            [WIDTH, y(level)],
          ],
          'stroke="#ddd"',
        ) + text(-6, y(level) + 4, `${Math.round(100 * level)}%`, 'end'),
    ),
    text(0, HEIGHT + 16, 0) + text(WIDTH / 2, HEIGHT + 16, 'round', 'middle') + text(WIDTH, HEIGHT + 16, rounds, 'end'),
    ...curves.map((curve, arm) =>
      line(
        curve.map(([round, share]) => [(WIDTH * round) / rounds, y(share)]),
        styleOf(arm),
      ),
    ),
  ].join('\n');
}

/** SVG of the first metric by round, averaged over seeds: a panel for each cell, and a line for each arm. */
export function drawCurves(experiment: Experiment, results: readonly Result[]): string {
  const cells = Object.keys(experiment.cells);
  const arms = Object.keys(experiment.arms);
  const [metric] = experiment.metrics;
  const curveOf = ({ history }: Result) =>
    history.flatMap(({ round, metrics }) => (metric in metrics ? [[round, metrics[metric]]] : []));
  const stepX = WIDTH + 1.5 * MARGIN;
  const stepY = HEIGHT + 1.5 * MARGIN;
  const panels = cells.map((cell, i) => {
    const curves = arms.map((arm) => {
      const runs = results.filter((each) => each.cell === cell && each.arm === arm).map(curveOf);
      return runs[0].map(([round], point) => [round, mean(runs.map((curve) => curve[point][1]))]);
    });
    const left = MARGIN + (i % ACROSS) * stepX;
    const top = MARGIN + Math.floor(i / ACROSS) * stepY;
    return `<g transform="translate(${left} ${top})">\n${panel(cells.length > 1 ? cell : metric, curves)}\n</g>`;
  });
  const left = Math.min(cells.length, ACROSS) * stepX;
  const legend = arms.map(
    (arm, i) =>
      line(
        [
          [left, MARGIN + 18 * i],
          [left + 24, MARGIN + 18 * i],
        ],
        styleOf(i),
      ) + text(left + 30, MARGIN + 18 * i + 4, arm),
  );
  const height = Math.max(Math.ceil(cells.length / ACROSS) * stepY + MARGIN / 2, MARGIN + 18 * arms.length);
  const opening = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${left + LEGEND} ${height}" font-family="sans-serif" font-size="12">`;
  return [
    opening,
    `<title>${escaped(experiment.title)}</title>`,
    '<rect width="100%" height="100%" fill="white"/>',
    ...panels,
    ...legend,
    '</svg>\n',
  ].join('\n');
}
