import { useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks';
import type uPlot from 'uplot';
import { alignLines, type ChartData, createPlot, getLineStyle, PLOT_HEIGHT } from './plot.js';

export type { ChartData, ChartLine, Point } from './plot.js';

const ROUND_AXIS = { label: 'round', format: String };

/** Keeps a plot in the returned container. New points are drawn in place, so they do not disturb the pointer. */
function usePlot(chart: ChartData, data: uPlot.AlignedData, onPoint: (index?: number) => void) {
  const container = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot | undefined>(undefined);
  const layout = JSON.stringify([chart.title, chart.range, chart.xAxis, chart.lines.map(getLineStyle)]);
  useLayoutEffect(() => {
    const element = container.current as HTMLElement;
    const created = createPlot(chart, element, onPoint);
    plot.current = created;
    const observer = new ResizeObserver(() => created.setSize({ width: element.clientWidth, height: PLOT_HEIGHT }));
    observer.observe(element);
    const scheme = matchMedia('(prefers-color-scheme: dark)');
    scheme.onchange = () => created.redraw(false);
    return () => {
      scheme.onchange = null;
      observer.disconnect();
      created.destroy();
    };
  }, [layout]);
  useLayoutEffect(() => plot.current?.setData(data), [data]);
  return { container, plot };
}

/** A line chart. Its legend gives the values at the x that the pointer or the arrow keys choose, or else the last ones. */
export function Chart({ chart }: { readonly chart: ChartData }) {
  const { title, lines, formatValue, xAxis = ROUND_AXIS } = chart;
  const data = useMemo(() => alignLines(lines), [lines]);
  const [xs, ...values] = data;
  const [pointed, setPointed] = useState<number | undefined>(undefined);
  const { container, plot } = usePlot(chart, data, setPointed);

  const last = xs.length - 1;
  const index = Math.min(pointed ?? last, last);
  const position = `${xAxis.label} ${xs.length ? xAxis.format(xs[index]) : ''}`;
  const readings = values.map((line) => {
    const value = pointed === undefined ? line.findLast((y) => y !== null) : line[index];
    return typeof value === 'number' ? formatValue(value) : '–';
  });

  function moveCursor(event: KeyboardEvent): void {
    const target = { ArrowLeft: index - 1, ArrowRight: index + 1, Home: 0, End: last }[event.key];
    if (target === undefined || !plot.current) return;
    event.preventDefault();
    const moved = Math.max(0, Math.min(target, last));
    plot.current.setCursor({ left: plot.current.valToPos(xs[moved], 'x'), top: 0 });
    setPointed(moved);
  }

  return (
    <div class="chart">
      <div
        ref={container}
        class="plot"
        role="slider"
        tabIndex={0}
        aria-label={`${title}, by ${xAxis.label}`}
        aria-valuemin={0}
        aria-valuemax={last}
        aria-valuenow={index}
        aria-valuetext={[position, ...lines.map(({ label }, line) => `${label} ${readings[line]}`)].join(', ')}
        onKeyDown={moveCursor}
        onBlur={() => plot.current?.setCursor({ left: -10, top: -10 })}
      />
      <ul class="legend">
        <li class="muted">{position}</li>
        {lines.map((line, lineIndex) => {
          const { series, dashed } = getLineStyle(line, lineIndex);
          return (
            <li>
              <i class={`line ${series} ${dashed ? 'dashed' : ''}`} />
              {line.label} <b>{readings[lineIndex]}</b>
            </li>
          );
        })}
      </ul>
    </div>
  );
}
