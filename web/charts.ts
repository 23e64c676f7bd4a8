import uPlot from 'uplot';
import type { ChartData } from './chart-data.js';
import { card, element } from './dom.js';

/** These colours stay distinct under the common kinds of colour blindness, on light and dark backgrounds. */
const COLOURS = ['#2f7de1', '#e8833a', '#1fa187', '#c560a8', '#b8a11f', '#56b4e9', '#d1495b', '#8a8f98'];
const HEIGHT = 190;
/** A line with more points than this is drawn without dots. */
const MAX_DOTS = 40;
/** Whole numbers only, since the x axis counts rounds. */
const ROUND_TICK_STEPS = [1, 10, 100, 1e3, 1e4, 1e5, 1e6].flatMap((power) => [power, 2 * power, 5 * power]);

const cssVariable = (name: string) => () => getComputedStyle(document.documentElement).getPropertyValue(name);

/** The range of the y axis, with a tenth to spare. */
function chooseValueRange(min: number, max: number, fromZero = false): uPlot.Range.MinMax {
  if (!max && (fromZero || !min)) return [0, 1];
  return fromZero ? [0, 1.1 * max] : uPlot.rangeNum(min, max, 0.1, true);
}

function createPlot({ lines, formatValue, fromZero }: ChartData, container: HTMLElement): uPlot {
  const axis = { stroke: cssVariable('--muted'), font: '12px system-ui, sans-serif', ticks: { show: false } };
  const series = lines.map(
    ({ label }, i): uPlot.Series => ({
      label,
      stroke: COLOURS[i % COLOURS.length],
      dash: i < COLOURS.length ? undefined : [5, 4],
      width: 2,
      spanGaps: true,
      points: {
        show: ({ data }, index) => [...data[index]].filter((value) => value !== null).length <= MAX_DOTS,
        size: 5,
        fill: COLOURS[i % COLOURS.length],
      },
      // When the pointer is not over the chart, the legend shows the latest value.
      value({ data }, value, index, cursorIndex) {
        const displayed =
          cursorIndex === null ? (data[index] as (number | null)[]).findLast((point) => point !== null) : value;
        return typeof displayed === 'number' ? formatValue(displayed) : '–';
      },
    }),
  );
  const options: uPlot.Options = {
    width: container.clientWidth,
    height: HEIGHT,
    cursor: { y: false, drag: { x: false } },
    scales: {
      x: { time: false, range: (_, min, max) => [min, Math.max(max, min + 1)] },
      y: { range: (_, min, max) => chooseValueRange(min, max, fromZero) },
    },
    axes: [
      {
        ...axis,
        size: 30,
        grid: { show: false },
        incrs: ROUND_TICK_STEPS,
      },
      {
        ...axis,
        size: 58,
        grid: { stroke: cssVariable('--line'), width: 1 },
        values: (_, ticks) => ticks.map(formatValue),
      },
    ],
    series: [
      {
        label: 'round',
        value: ({ data }, value, _, cursorIndex) =>
          cursorIndex === null ? (data[0][data[0].length - 1] ?? '') : value,
      },
      ...series,
    ],
  };
  return new uPlot(options, [[], ...lines.map(() => [])], container);
}

/** A run's charts. They are updated in place, so that a refresh does not disturb the reader's pointer. */
export class Charts {
  readonly element = element('div', 'charts');
  #layout = '';
  #plots: uPlot[] = [];
  readonly #resizeObserver = new ResizeObserver(() => {
    for (const chart of this.#plots)
      chart.setSize({ width: (chart.root.parentElement as HTMLElement).clientWidth, height: HEIGHT });
  });

  /** `element` must already be in the page, because the charts are sized to it. */
  show(rounds: readonly number[], charts: readonly ChartData[]): void {
    const layout = JSON.stringify(charts.map(({ title, lines }) => [title, ...lines.map(({ label }) => label)]));
    if (layout !== this.#layout) {
      for (const chart of this.#plots) chart.destroy();
      const containers = charts.map(() => element('div', 'plot'));
      this.element.replaceChildren(...charts.map(({ title }, i) => card(title, undefined, containers[i])));
      this.#plots = charts.map((chart, i) => createPlot(chart, containers[i]));
      this.#layout = layout;
      this.#resizeObserver.observe(this.element);
    }
    for (const [i, { lines }] of charts.entries())
      this.#plots[i].setData([[...rounds], ...lines.map(({ values }) => [...values])]);
  }
}
