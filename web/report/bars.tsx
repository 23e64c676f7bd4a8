/** A bar beside a number that says the same, so screen readers skip it. */
export const Bar = ({ fraction, tone = 'series-0' }: { readonly fraction: number; readonly tone?: string }) => (
  <span class={`bar ${tone}`} aria-hidden="true">
    <span style={{ width: `${100 * Math.min(1, Math.max(0, fraction || 0))}%` }} />
  </span>
);

export interface LabelledBar {
  readonly label: string;
  readonly value: number;
  readonly text: string;
  readonly tone?: string;
}

/** Bars from zero. A full one stands for `max`, or else for the largest value. */
export function Bars({ bars, max }: { readonly bars: readonly LabelledBar[]; readonly max?: number }) {
  const scale = max ?? Math.max(...bars.map(({ value }) => value));
  return (
    <dl class="bars">
      {bars.map(({ label, value, text, tone }) => (
        <div>
          <dt>{label}</dt>
          <dd>
            <Bar fraction={value / scale} tone={tone} />
            <b>{text}</b>
          </dd>
        </div>
      ))}
    </dl>
  );
}
