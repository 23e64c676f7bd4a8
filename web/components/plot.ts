// Draws the lines of a chart on a canvas, through uPlot.

import uPlot from 'uplot';

export type Point = readonly [x: number, y: number];

export interface ChartLine {
  readonly label: string;
  /** In order of x. An x may repeat, as on a ROC curve. */
  readonly points: readonly Point[];
  /** For a baseline, or a run that is compared with the main one. */
  readonly dashed?: boolean;
  /** An index into the palette. By default it is the line's position. */
  readonly colour?: number;
}

export interface ChartData {
  readonly title: string;
  readonly lines: readonly ChartLine[];
  formatValue(value: number): string;
  /** By default, the x axis counts rounds. */
  readonly xAxis?: { readonly label: string; format(value: number): string; readonly range?: Range };
  /** By default, the y axis fits the values. */
  readonly range?: Range;
  readonly fromZero?: boolean;
}

type Range = readonly [min: number, max: number];

export const PLOT_HEIGHT = 190;
/** The stylesheet has `--series-0` and so on. Further lines repeat the colours, dashed. */
const PALETTE_SIZE = 8;
/** A line with more points than this is drawn without dots. */
const MAX_DOTS = 40;
const WHOLE_TICK_STEPS = [1, 10, 100, 1e3, 1e4, 1e5, 1e6].flatMap((power) => [power, 2 * power, 5 * power]);

const cssVariable = (name: string) => () => getComputedStyle(document.documentElement).getPropertyValue(name);

export const getLineStyle = ({ colour, dashed }: ChartLine, index: number) => ({
  series: `series-${(colour ?? index) % PALETTE_SIZE}`,
  dashed: dashed ?? (colour ?? index) >= PALETTE_SIZE,
});

/** Puts the lines on one x axis, as uPlot wants them. A line has `null` where it has no point. */
export function alignLines(lines: readonly ChartLine[]): [xs: number[], ...values: (number | null)[][]] {
  const finiteLines = lines.map(({ points }) => points.filter((point) => point.every(Number.isFinite)));
  const next = lines.map(() => 0);
  const xs: number[] = [];
  const values = lines.map((): (number | null)[] => []);
  for (;;) {
    const x = Math.min(...finiteLines.map((points, line) => points[next[line]]?.[0] ?? Infinity));
    if (x === Infinity) return [xs, ...values];
    xs.push(x);
    for (const [line, points] of finiteLines.entries())
      values[line].push(points[next[line]]?.[0] === x ? points[next[line]++][1] : null);
  }
}

/** The range of the x axis. A single point stands in its middle. */
function spanRange(xs: ArrayLike<number>): Range {
  const [first = 0, last = 1] = [xs[0], xs[xs.length - 1]];
  return last > first ? [first, last] : [first - 1, first + 1];
}

/** The range of the y axis, with a tenth to spare. */
function fitRange(min: number, max: number, fromZero = false): uPlot.Range.MinMax {
  if (!max && (fromZero || !min)) return [0, 1];
  return fromZero ? [0, 1.1 * max] : uPlot.rangeNum(min, max, 0.1, true);
}

/** `onPoint` gets the index of the x under the pointer. */
export function createPlot(chart: ChartData, container: HTMLElement, onPoint: (index?: number) => void): uPlot {
  const { lines, formatValue, xAxis, range, fromZero } = chart;
  const axis = { stroke: cssVariable('--muted'), font: '12px system-ui, sans-serif', ticks: { show: false } };
  const series = lines.map((line, index): uPlot.Series => {
    const style = getLineStyle(line, index);
    const colour = cssVariable(`--${style.series}`);
    const hasFewPoints = ({ data }: uPlot) => [...data[index + 1]].filter((y) => y !== null).length <= MAX_DOTS;
    return {
      stroke: colour,
      dash: style.dashed ? [6, 5] : undefined,
      width: 2,
      spanGaps: true,
      points: { show: hasFewPoints, size: 5, fill: colour },
    };
  });
  const xTicks: uPlot.Axis = xAxis ? { values: (_, ticks) => ticks.map(xAxis.format) } : { incrs: WHOLE_TICK_STEPS };
  const options: uPlot.Options = {
    width: container.clientWidth,
    height: PLOT_HEIGHT,
    legend: { show: false },
    cursor: { y: false, drag: { x: false } },
    hooks: { setCursor: [({ cursor }) => onPoint(cursor.idx ?? undefined)] },
    scales: {
      x: { time: false, range: ({ data: [xs] }) => [...(xAxis?.range ?? spanRange(xs))] },
      y: { range: (_, min, max) => (range ? [...range] : fitRange(min, max, fromZero)) },
    },
    axes: [
      { ...axis, ...xTicks, size: 26, grid: { show: false } },
      {
        ...axis,
        size: 58,
        grid: { stroke: cssVariable('--line'), width: 1 },
        values: (_, ticks) => ticks.map(formatValue),
      },
    ],
    series: [{}, ...series],
  };
  return new uPlot(options, alignLines(lines), container);
}
