import type { Curve, ExperimentSummary } from '../../federation/experiment-summary.js';
import { range } from '../../shared/math.js';

const WIDTH = 300;
const HEIGHT = 200;
const MARGIN = 45;
const LEGEND_WIDTH = 230;
const LEGEND_LINE_HEIGHT = 18;
const PANELS_PER_ROW = 3;
/** Okabe and Ito's palette, which colour-blind readers can tell apart. Later arms repeat it dashed. */
const COLOURS = ['#0072b2', '#d55e00', '#009e73', '#cc79a7', '#e69f00', '#56b4e9', '#000000'];

const escapeXml = (content: string | number) => String(content).replaceAll('&', '&amp;').replaceAll('<', '&lt;');

const svgText = (x: number, y: number, content: string | number, anchor = 'start') =>
  `<text x="${x}" y="${y}" text-anchor="${anchor}">${escapeXml(content)}</text>`;

const svgPolyline = (points: number[][], style: string) =>
  `<polyline fill="none" ${style} points="${points.map((point) => point.map((value) => value.toFixed(1))).join(' ')}"/>`;

const svgHorizontalLine = (left: number, right: number, y: number, style: string) =>
  svgPolyline(
    [left, right].map((x) => [x, y]),
    style,
  );

const armStyle = (arm: number) =>
  `stroke="${COLOURS[arm % COLOURS.length]}" stroke-width="2" stroke-dasharray="${arm < COLOURS.length ? 'none' : '5 3'}"`;

function drawPanel(title: string, curves: readonly Curve[]): string {
  const points = curves.flat();
  const rounds = Math.max(1, ...points.map(([round]) => round));
  // The y axis runs between whole tenths.
  const low = Math.floor(Math.min(0.9, ...points.map(([, fraction]) => fraction)) * 10);
  const high = Math.max(low + 1, ...points.map(([, fraction]) => Math.ceil(fraction * 10)));
  const toY = (fraction: number) => (HEIGHT * (high - 10 * fraction)) / (high - low);
  const grid = range(high - low + 1).map((i) => (low + i) / 10);
  return [
    svgText(WIDTH / 2, -12, title, 'middle'),
    ...grid.map(
      (level) =>
        svgHorizontalLine(0, WIDTH, toY(level), 'stroke="#ddd"') +
        svgText(-6, toY(level) + 4, `${Math.round(100 * level)}%`, 'end'),
    ),
    svgText(0, HEIGHT + 16, 0) +
      svgText(WIDTH / 2, HEIGHT + 16, 'round', 'middle') +
      svgText(WIDTH, HEIGHT + 16, rounds, 'end'),
    ...curves.map((curve, arm) =>
      svgPolyline(
        curve.map(([round, fraction]) => [(WIDTH * round) / rounds, toY(fraction)]),
        armStyle(arm),
      ),
    ),
  ].join('\n');
}

/** SVG of the first metric by round, averaged over seeds: a panel for each cell, and a line for each arm. */
export function drawCurves({ title, cells, metrics: [metric] }: ExperimentSummary): string {
  const arms = cells[0].arms.map(({ name }) => name);
  const stepX = WIDTH + 1.5 * MARGIN;
  const stepY = HEIGHT + 1.5 * MARGIN;
  const panels = cells.map((cell, i) => {
    const curves = cell.arms.map((arm) => arm.curves[metric] ?? []);
    const left = MARGIN + (i % PANELS_PER_ROW) * stepX;
    const top = MARGIN + Math.floor(i / PANELS_PER_ROW) * stepY;
    return `<g transform="translate(${left} ${top})">\n${drawPanel(cells.length > 1 ? cell.name : metric, curves)}\n</g>`;
  });
  const left = Math.min(cells.length, PANELS_PER_ROW) * stepX;
  const legend = arms.map((arm, i) => {
    const y = MARGIN + LEGEND_LINE_HEIGHT * i;
    return svgHorizontalLine(left, left + 24, y, armStyle(i)) + svgText(left + 30, y + 4, arm);
  });
  const height = Math.max(
    Math.ceil(cells.length / PANELS_PER_ROW) * stepY + MARGIN / 2,
    MARGIN + LEGEND_LINE_HEIGHT * arms.length,
  );
  const svgOpenTag = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${left + LEGEND_WIDTH} ${height}" font-family="sans-serif" font-size="12">`;
  return [
    svgOpenTag,
    `<title>${escapeXml(title)}</title>`,
    '<rect width="100%" height="100%" fill="white"/>',
    ...panels,
    ...legend,
    '</svg>\n',
  ].join('\n');
}
