import type { ComponentChildren } from 'preact';

export type Tone = 'busy' | 'good' | 'warn' | 'bad';

interface NoticeProps {
  readonly tone?: Tone;
  readonly title?: string;
  readonly children?: ComponentChildren;
}

/** A screen reader announces a notice that appears inside an element with `role="status"`. */
export const Notice = ({ tone, title, children }: NoticeProps) => (
  <div class={`notice ${tone ?? ''}`}>
    {title && <strong>{title}</strong>}
    {children && <div>{children}</div>}
  </div>
);
